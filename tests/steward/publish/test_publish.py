import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from roost.errors import StepFailed
from roost.steward.publish import copying as module
from roost.steward.publish.copying import publish, publish_step
from roost.store.layout import Layout

FILES = {
    "step/results.csv": b"x\n1\n",
    "step/seed=1,mode=a%2Fb/[ab]*.dat": b"no glob",
    "step/seed=1,mode=a%2Fb/red fox#1.gz": b"not compressed",
    "step/empty": b"",
    "step/large": os.urandom(5 << 20),
}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "PAUSES", (0, 0))
    for name, data in {**FILES, "step/seed=1,mode=a%2Fb/a.dat": b"not listed"}.items():
        (tmp_path / "results" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "results" / name).write_bytes(data)
    return tmp_path / "results"


def check_publishing_twice(results, destination, folder, publish=publish):
    (results / "step/results.csv").write_bytes(FILES["step/results.csv"])
    assert publish(results, iter(FILES), destination, results.parent) == len(FILES)
    assert contents(folder) == FILES
    (results / "step/results.csv").write_bytes(b"new")
    assert publish(results, ["step/results.csv"], destination, results.parent) == 1
    assert contents(folder) == {**FILES, "step/results.csv": b"new"}


@pytest.mark.parametrize("prefix", ["", "{}/", "file://{}/", "local://{}/"])
def test_a_folder(results, tmp_path, prefix):
    check_publishing_twice(results, prefix.format(tmp_path) + "out [1]/deep", tmp_path / "out [1]/deep")


def check_superseding(results, destination, contents_there, write_there, publish_step=publish_step):
    """Of three files that a run no longer has, one has since been replaced by somebody else's."""
    (results / "run/x=1").mkdir(parents=True)
    for name in ("results.csv", "missing.csv", "taken", "x=1/[a]*"):
        (results / "run" / name).write_bytes(b"old")
    publish_step(Layout(results), results / "run", destination, results.parent, False)
    write_there("run/taken", b"new")
    write_there("run/theirs", b"old")
    shutil.rmtree(results / "run")
    (results / "run").mkdir()
    (results / "run/results.csv").write_bytes(b"new")
    publish_step(Layout(results), results / "run", destination, results.parent, False)
    assert contents_there() == {
        "run/results.csv": b"new",
        "run/taken": b"new",
        "run/theirs": b"old",
        "run/.superseded/missing.csv": b"old",
        "run/.superseded/x=1/[a]*": b"old",
    }


@pytest.mark.parametrize("prefix", ["", "local://"])
def test_a_folder_shows_one_run(results, tmp_path, prefix):
    out = tmp_path / "out"
    check_superseding(
        results, f"{prefix}{out}", lambda: contents(out), lambda name, data: (out / name).write_bytes(data)
    )
    assert not (out / "run/x=1").exists()


def test_a_store_that_cant_rename_shows_one_run(results, tmp_path):
    store = fsspec.filesystem("memory")

    def stored():
        return {os.path.relpath(path, tmp_path): store.cat_file(path) for path in store.find(str(tmp_path))}

    check_superseding(
        results, f"memory://{tmp_path}", stored, lambda name, data: store.pipe_file(f"{tmp_path}/{name}", data)
    )


def test_a_stale_file_is_not_forgotten_when_the_server_fails_to_answer_for_it(results, tmp_path, monkeypatch):
    def publish_once():
        publish_step(Layout(results), results / "step", f"memory://{tmp_path}", results.parent, False)

    def fail(*_, **__):
        raise OSError("Service Unavailable")

    publish_once()
    (results / "step/large").unlink()
    with monkeypatch.context() as patch, pytest.raises(StepFailed, match="Service Unavailable"):
        patch.setattr(MemoryFileSystem, "info", fail)
        publish_once()
    publish_once()
    stored = fsspec.filesystem("memory").find(str(tmp_path))
    assert [path for path in stored if "large" in path] == [f"{tmp_path}/step/.superseded/large"]


def test_folders_of_results_and_programs(results, tmp_path):
    (results / "step/empty").chmod(0o700)
    assert publish(results, ["step", "step/empty"], "out", tmp_path) == 6
    assert contents(tmp_path / "out") == contents(results)
    assert os.access(tmp_path / "out/step/empty", os.X_OK)


def test_a_store_that_cant_rename(results, tmp_path):
    publish(results, FILES, f"memory://{tmp_path}", tmp_path)
    store = fsspec.filesystem("memory")
    assert {name: store.cat_file(f"{tmp_path}/{name}") for name in FILES} == FILES
    assert len(store.find(str(tmp_path))) == len(FILES)


def test_a_store_that_wont_rename_over_a_file(results, tmp_path):
    class Careful(LocalFileSystem):
        def mv(self, old, new):
            os.link(old, new)
            os.unlink(old)

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("careful://")

    fsspec.register_implementation("careful", Careful, clobber=True)
    check_publishing_twice(results, f"careful://{tmp_path}/out", tmp_path / "out")


@pytest.mark.parametrize("failures", [2, 3])
def test_a_failing_copy_is_retried_and_never_shows(results, tmp_path, monkeypatch, failures):
    final = tmp_path / "out/step/large"
    final.parent.mkdir(parents=True)
    final.write_bytes(b"old")
    copy, seen = shutil.copyfile, []

    def flaky(source, target):
        if len(seen) == failures:
            return copy(source, target)
        target.write_bytes(b"half")
        seen.append(final.read_bytes())
        raise OSError("No space left on device")

    monkeypatch.setattr(shutil, "copyfile", flaky)
    if failures == 3:
        with pytest.raises(StepFailed, match="Can't publish step/large to out: No space left"):
            publish(results, ["step/large"], "out", tmp_path)
    else:
        publish(results, ["step/large"], "out", tmp_path)
    assert seen == [b"old"] * failures
    assert contents(tmp_path / "out") == {"step/large": b"old" if failures == 3 else FILES["step/large"]}


@pytest.mark.parametrize("name", ["../private", "link"])
def test_nothing_outside_the_results_is_published(results, tmp_path, name):
    (tmp_path / "private").touch()
    (results / "link").symlink_to("../private")
    with pytest.raises(StepFailed, match="outside the results"):
        publish(results, [name], "out/deep", tmp_path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("url", "package", "message"),
    [
        ("s3://bucket/x", "s3fs", "Install s3fs"),
        ("root://127.0.0.1//x", "fsspec_xrootd", "pip install fsspec-xrootd xrootd"),
        ("rot://x", "rot", "Protocol not known: rot"),
    ],
)
def test_a_missing_protocol_names_its_package(results, monkeypatch, url, package, message):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(StepFailed, match=message):
        publish(results, FILES, url, results)


def test_credentials_stay_out_of_errors(results):
    class Refusing(MemoryFileSystem):
        def put_file(self, _, path):
            raise OSError(f"refused {path}: password hunter@2, token opensesame")

    fsspec.register_implementation("refusing", Refusing, clobber=True)
    with pytest.raises(StepFailed, match="to refusing://host/x: refused") as caught:
        publish(results, FILES, "refusing://ann:hunter%402@host/x?authz=opensesame", results)
    assert "hunter" not in str(caught.value)
    assert "sesame" not in str(caught.value)
    assert caught.value.__cause__ is None


# XRootD listens on every interface, so it gets a network namespace that has only loopback. Clients join it there.
SERVE = "ip link set lo up && exec setpriv --reuid nobody --regid nogroup --clear-groups xrootd -I v4 -c config"
PUBLISH = """
import sys
from pathlib import Path
from roost.steward.publish.copying import publish, publish_step
from roost.store.layout import Layout
results, destination, files = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
if files == ["run"]:
    publish_step(Layout(results), results / "run", destination, Path(), False)
print(publish(results, files, destination, Path()))
"""


@pytest.fixture
def xrootd():
    """The folder of a real server, and a `publish` that reaches it."""

    def inside(results, files, destination, _=None):
        command = ["nsenter", "--net", "--target", str(server.pid), sys.executable, "-c", PUBLISH]
        done = subprocess.run([*command, results, destination, *files], capture_output=True, text=True)
        if done.returncode:
            raise StepFailed(done.stderr)
        return int(done.stdout)

    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        for path in folder, folder / "data", folder / "admin":
            path.mkdir(exist_ok=True)
            shutil.chown(path, "nobody")
        (folder / "config").write_text(
            f"all.adminpath {folder}/admin\nall.pidpath {folder}/admin\noss.localroot {folder}/data\n"
            "all.export /store\nall.export /archive r/o\n"
        )
        command = ["unshare", "--net", "--uts", "sh", "-c", f"hostname localhost && {SERVE}"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
            try:
                log = ""
                while "initialization completed" not in log.rpartition("------ xrootd")[2] or ":1094" not in log:
                    log += (line := server.stderr.readline())
                    assert line, log
                yield folder / "data", inside
            finally:
                server.kill()


@pytest.mark.system
def test_a_real_xrootd_server(results, xrootd):
    folder, publish = xrootd
    check_publishing_twice(results, "root://127.0.0.1//store/ann/run", folder / "store/ann/run", publish)
    check_publishing_twice(results, "root://127.0.0.1//store/bob/?authz=sesame", folder / "store/bob", publish)
    out = folder / "store/cat"
    check_superseding(
        results,
        "root://127.0.0.1//store/cat?authz=sesame",
        lambda: contents(out),
        lambda name, data: (out / name).write_bytes(data),
        lambda top, step, destination, *_: publish(results, [step.name], destination),
    )
    before = contents(folder)
    (results / "why?").touch()
    for url, name, message in [
        (
            "root://127.0.0.1//archive?authz=sesame",
            "step/large",
            "Can't publish step/large to root://127.0.0.1//archive:",
        ),
        ("root://127.0.0.1//store", "why?", "question mark"),
        ("root://127.0.0.1:1095//store", "step/large", "Connection error"),
    ]:
        with pytest.raises(StepFailed, match=message) as caught:
            publish(results, [name], url)
        assert "sesame" not in str(caught.value)
    assert contents(folder) == before
