"""What needs no network: reading requests and locks, and moving an environment."""

import json
import os

import pytest

from roost.runner.software.archive import relocated
from roost.software.lock import LockFile
from roost.software.request import SoftwareError, read_request, without_credentials
from roost.spec.model import Software


def test_exported_files_are_read_with_all_that_they_include(here):
    here.write(
        "env/environment.yml",
        """
        name: lab
        channels: [defaults, conda-forge, nodefaults]
        dependencies:
          - python=3.10
          - pip:
              - -r requirements.txt
        prefix: /home/ann/lab
        """,
    )
    here.write(
        "env/requirements.txt", b"\xef\xbb\xbf# pins\r\ntqdm==4.1 \\\r\n  --hash=sha256:00  # why\r\n-c limits.txt\r\n"
    )
    here.write("env/limits.txt", "six<2\n")
    request = read_request(Software("env/environment.yml", ("emcee",)), here.folder)
    assert request[:4] == (["python=3.10"], ["tqdm==4.1 --hash=sha256:00", "emcee"], ["six<2"], ["conda-forge"])


@pytest.mark.parametrize(
    ("key", "text", "complaint"),
    [
        ("conda", "dependencies: [a", "isn't YAML"),
        ("conda", "numpy\nscipy", "no list of dependencies"),
        ("conda", "dependencies: [[a]]", "dependencies must be a list of names"),
        ("conda", "dependencies: []\nvariables: {A: b}", "Move them to the step's env"),
        ("pip", "-e .", "Put that code in inputs"),
        ("pip", "mine @ file:///home/ann/mine", "Put that code in inputs"),
        ("pip", "-r listed", "includes itself"),
        ("pip", "-r absent", "absent can't be read"),
    ],
)
def test_a_bad_file_is_named(here, key, text, complaint):
    here.write("listed", text)
    here.experiment(f"[steps.a]\nrun = 'true'\nsoftware.{key} = 'listed'")
    message = here.roost("check", "exp.toml", expect=2).stderr
    assert "exp.toml:3: steps.a.software" in message and complaint in message


@pytest.mark.parametrize(
    ("written", "public"),
    [
        ("https://ann:p@ss@host.test/lab", "https://host.test/lab"),
        ("https://host.test/t/tk-123/lab", "https://host.test/lab"),
        ("--index-url=https://${TOKEN}@host.test/simple?key=1", "--index-url=https://host.test/simple"),
        ("a @ https://host.test/a.whl?sig=1#sha256=00", "a @ https://host.test/a.whl#sha256=00"),
        ("a @ git+https://ann@host.test/a.git@v1", "a @ git+https://host.test/a.git@v1"),
    ],
)
def test_credentials_are_taken_out(written, public):
    assert without_credentials(written) == public


def test_a_token_from_the_environment_stays_out_of_a_pin(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret")
    request = read_request(Software(pip=("a @ https://ann@host.test/${TOKEN}/a.whl",)), tmp_path)
    assert request.as_written("a @ https://host.test/s3cret/a.whl") == "a @ https://host.test/${TOKEN}/a.whl"
    assert request.with_credentials("https://host.test/${TOKEN}/a.whl") == "https://ann@host.test/s3cret/a.whl"


@pytest.mark.parametrize("text", ["mine", "[]", '{"roost_lock": 1, "environments": [{"conda": [], "pip": []}]}'])
def test_a_file_that_is_no_lock_is_left_alone(here, text):
    here.experiment("[steps.a]\nrun = 'true'\nsoftware.conda = ['jq']")
    here.write("exp.lock", text)
    assert "isn't a lock of roost's" in here.go(expect=2).stderr
    assert (here.folder / "exp.lock").read_text() == text


def test_a_newer_lock_is_refused(here):
    lock = LockFile(here.write("exp.lock", json.dumps({"roost_lock": 2})))
    with pytest.raises(SoftwareError, match="newer roost"):
        lock.find(read_request(Software(), here.folder))


def test_the_extra_is_named_if_it_is_missing(here):
    here.write("site/sitecustomize.py", "import sys\nsys.modules['rattler'] = None")
    here.experiment("[steps.a]\nrun = 'true'\nsoftware.conda = ['jq']")
    for verb in ("check", "run", "lock"):
        done = here.roost(verb, "exp.toml", expect=2, env={"PYTHONPATH": str(here.folder / "site")})
        assert "`software` extra: pip install py-rattler pyyaml uv zstandard" in done.stderr
    assert sorted(os.listdir(here.folder)) == ["exp.toml", "site"]


def test_a_path_is_replaced_without_moving_anything_in_a_binary():
    assert relocated(b"#!/long/old/bin/python\n", b"/long/old", b"/new") == b"#!/new/bin/python\n"
    assert relocated(b"\0/old/a:/old/b\0next", b"/old", b"/n") == b"\0/n/a:/n/b\0\0\0\0\0next"
