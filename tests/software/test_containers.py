"""Tasks in real Apptainer containers, here and on the pool."""

import os
import shutil
import sys

import pytest

from roost.store.layout import Layout
from testpool import apptainer
from tests.lab import eventually
from tests.software.private_channel import LOGIN, serving

pytestmark = [pytest.mark.system, pytest.mark.site(apptainer=True)]

EXPERIMENT = """
    [steps.shell]
    container = "bash-only"
    sweep.i = { from = 1, to = 6 }
    inputs = ["given"]
    env.PATH = "/first:$PATH"
    setup = 'read -r IMAGE < /etc/image; export IMAGE'
    run = '[ ! -e /usr/bin/env ]; read -r given < given; echo "$IMAGE $given $FROM_IMAGE ${PATH::18}" > seen'
    outputs = ["seen"]

    [steps.python]
    container = "python.sif"
    sweep.i = { from = 1, to = 6 }
    run = ["roost-cp /etc/image copied", { call = "model.py:look" }]
    scratch_dir = "SCRATCH"
    keep_scratch = "always"

    [steps.slow]
    container = "bash-only"
    run = "while :; do :; done"
    timeout = "1s"

    [steps.no_python]
    container = "bash-only"
    run = { call = "model.py:look" }

    [steps.broken]
    container = "given"
    run = "true"

    [steps.outside]
    run = "[ ! -e /etc/image ]"
"""


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    apptainer.make_image(folder / "bash-only", ["bash"], environment="export FROM_IMAGE=yes PATH=/inside/bin:/bin")
    apptainer.make_image(folder / "python.sif", ["bash", "sh"], python=True)
    return folder


def give(lab, images):
    shutil.copytree(images, lab.folder, symlinks=True, dirs_exist_ok=True)
    lab.folder.chmod(0o755)
    if not lab.pool:
        lab.env["PATH"] = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}:{apptainer.PROGRAM.parent}"


def test_tasks_run_inside_their_image(lab, images, tmp_path):
    give(lab, images)
    lab.experiment(EXPERIMENT.replace("SCRATCH", "/scratch" if lab.pool else str(tmp_path / "scratch")))
    lab.write("given", "input\n")
    lab.write("model.py", "def look():\n    return {'image': open('copied').read().strip()}")
    lab.go(expect=1)
    assert {path.read_text() for path in lab.results.glob("shell/*/seen")} == {
        "bash-only input yes /first:/inside/bin\n"
    }
    assert lab.column("python", "image") == ["python.sif"] * 6
    status = {name: str(lab.status(name)) for name in ("slow", "no_python", "broken")}
    assert "past its timeout" in status["slow"]
    assert "a call needs Python 3.9" in status["no_python"]
    assert "its container can" in status["broken"] and "image format not recognized" in status["broken"]
    assert lab.status("outside")["state"] == "done"


def test_an_image_is_known_by_its_contents_and_a_url_is_pulled_once(here, images, tmp_path):
    give(here, images)
    here.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    with serving(images) as address:
        here.experiment(f"""
            [steps.pulled]
            container = "http://{LOGIN}@{address}/python.sif"
            run = 'read -r name < /etc/image; [ "$name" = python.sif ]'

            [steps.folder]
            container = "bash-only"
            run = "true"
        """)
        assert LOGIN not in here.go().text
    assert "bash-only/usr/bin/bash" in Layout(here.results).step("folder").input_index.read_text()  # so not read again
    os.utime(here.folder / "bash-only/etc/image")
    assert here.roost("check", "exp.toml").stdout.count("all done") == 2
    here.write("bash-only/etc/image", "rebuilt")
    assert "container changed" in here.roost("check", "exp.toml").stdout
    here.go("--rerun", "pulled")
    failure = here.roost("lock", "exp.toml", "--update", expect=2).stderr
    assert "can't be pulled" in failure and LOGIN not in failure
    here.edit("bash-only", "absent.sif")
    assert "absent.sif can't be read" in here.go(expect=2).stderr


@pytest.mark.newest
def test_htcondor_can_start_the_container_and_says_if_it_cannot(there, images):
    give(there, images)
    there.write("junk.sif", "junk")
    there.experiment(f"""
        [defaults]
        run = 'read -r name < /etc/image; [ "$name" = python.sif ]'

        [steps.file]
        condor.container_image = "python.sif"

        [steps.junk]
        condor.container_image = "junk.sif"

        [steps.no_python]
        condor.container_image = "{apptainer.old_host_image()}"
    """)
    there.finish(there.start(), expect=1)
    # Not `go`: on 25.x a starter whose container didn't start lingers, with its sandbox.
    eventually(lambda: not (there.pool.queue() or any(map(there.pool.processes, there.pool.hosts))))
    assert there.status("file")["state"] == "done"
    assert sorted(there.status("junk")["avoided"]) == there.hosts
    assert all("image format not recognized" in cause for cause in there.status("junk")["avoided"].values())
    assert "its container image has no python3" in str(there.status("no_python"))


@pytest.mark.site(apptainer=False)
def test_a_pool_that_cannot_run_containers_is_named(there):
    there.experiment("""
        [defaults]
        run = "true"
        host_wait = "1s"

        [steps.by_site]
        condor.container_image = "image.sif"

        [steps.by_roost]
        container = "image.sif"
    """)
    there.write("image.sif", "any")
    there.go(expect=1)
    assert "start this container there" in str(there.status("by_site"))
    assert "Apptainer isn" in str(there.status("by_roost"))
