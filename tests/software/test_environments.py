"""Real environments, from conda-forge and a private channel, on this machine."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.lab import eventually
from tests.software.private_channel import LOGIN, WHEEL, publish_greeter, publish_wheel, serving

pytestmark = pytest.mark.system

EXPERIMENT = """
    [defaults.software]
    conda = "environment.yml"
    pip = ["secret-sauce @ http://LOGIN@ADDRESS/WHEEL"]

    [steps.a]
    sweep.i = [1]
    inputs = ["."]
    setup = 'export EARLY=$(greet)'
    run = ['@TALLY@; greet > said; [ "$EARLY" = "$(greet)" ]', { call = "model.py:version" }]
    merge = { file = "said", shell = 'greet | cat - "$@" > "$out"' }
    rounds = { call = "model.py:propose", max = 2 }

    [steps.bare]
    software = {}
    run = '! type greet'
"""
MODEL = """
    import sys, secret_sauce

    def version():
        return {"python": sys.version_info.minor}

    def propose(rows):
        return [{"i": secret_sauce.NEXT}]
"""


@pytest.fixture
def cache(here, tmp_path):
    here.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    return tmp_path / "cache/roost"


def greetings(here):
    return [line.split() for line in (here.results / "a/said").read_text().splitlines()]


def test_an_environment_from_its_first_build_to_its_update(here, cache, tmp_path):
    publish_greeter(tmp_path / "served", "1")
    publish_wheel(tmp_path / "served")
    with serving(tmp_path / "served") as address:
        channels = f"channels: ['http://{LOGIN}@{address}', conda-forge]"
        here.write("environment.yml", f"{channels}\ndependencies: [python=3.10, six, greeter]")
        here.experiment(EXPERIMENT.replace("LOGIN", LOGIN).replace("ADDRESS", address).replace("WHEEL", WHEEL))
        here.write("model.py", MODEL)
        assert "would run" in here.roost("check", "exp.toml").stdout and not cache.exists()

        interrupted = here.start()
        eventually(lambda: list(cache.glob("work/env_*/bin")))
        interrupted.send_signal(signal.SIGINT)
        here.finish(interrupted, expect=130)
        assert not [*cache.glob("work/*"), *cache.glob("built/*"), *here.folder.glob("*.lock")]

        assert "software: building an environment" in here.go().stderr
        (prefix,) = (path for path in (cache / "unpacked").iterdir() if path.is_dir())
        assert here.rows("a") == [{"round": 0, "i": 1, "python": 10}, {"round": 1, "i": 7, "python": 10}]
        assert greetings(here) == [["1", str(prefix), "hello"]] * 3
        assert here.tally(clear=True) == ["1", "7"]
        (unimported,) = prefix.glob("lib/python3.10/site-packages/__pycache__/six.*.pyc")
        assert unimported.stat().st_mtime < next(cache.glob("built/*/environment")).stat().st_mtime
        lock = (here.folder / "exp.lock").read_text()
        (locked,) = json.loads(lock)["environments"]
        assert [package["pin"] for package in locked["pip"]] == [f"secret-sauce @ http://{address}/{WHEEL}"]
        assert subprocess.run(["grep", "-rl", LOGIN[4:], prefix, here.folder / "exp.lock"], check=False).returncode == 1

        publish_greeter(tmp_path / "served", "2")
        shutil.rmtree(cache / "built")  # as for a colleague who is given the lock
        (prefix / "bin/greet").unlink()
        assert "choosing" not in here.go().stderr
        assert here.tally() == [] and (here.folder / "exp.lock").read_text() == lock and (prefix / "bin/greet").exists()

        assert "a: greeter 1 -> 2" in here.roost("lock", "exp.toml", "--update").stdout
    assert "software changed" in here.roost("check", "exp.toml").stdout
    here.go(env={"HTTPS_PROXY": f"http://{address}", "https_proxy": f"http://{address}"})  # which is no longer there
    assert here.tally() == ["1", "7"] and greetings(here)[0][0] == "2"


def test_what_cannot_be_built_is_explained_and_leaves_nothing(here, cache, tmp_path):
    def refused(software, *wrapper):
        here.experiment(f"[steps.a]\nrun = 'true'\nsoftware = {{ {software} }}")
        message = here.command(*wrapper, "roost", "run", "exp.toml", expect=2).stderr
        assert "exp.toml:3: steps.a.software: " in message and "Traceback" not in message and LOGIN not in message
        assert os.listdir(here.folder) == ["exp.toml"] and not [*cache.glob("work/*"), *cache.glob("built/*")]
        return message

    publish_greeter(tmp_path / "served", "1")
    with serving(tmp_path / "served") as address:
        channels = f"channels = ['http://{LOGIN}@{address}']"
        assert "no set of conda packages fits" in refused(f"conda = ['greeter>1'], {channels}")
        assert "misspelt" in refused(f"conda = ['greeter >>> 1'], {channels}")
    assert "Check the network" in refused("conda = ['jq']", "unshare", "--net")
    small_disk = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=64k small {cache} && exec "$@"', "sh"]
    assert f"{cache} can't be written: No space left on device" in refused("conda = ['jq']", *small_disk)
    impossible = "conda = ['python=3.12'], pip = ['six<1', 'six>2', '--no-index']"
    assert "no set of pip packages fits" in refused(impossible)
