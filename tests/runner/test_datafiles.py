"""Dataset files that no host holds, and so come from their URLs."""

import subprocess
import sys
from pathlib import Path

import pytest

from roost.common.failure import Failure
from roost.runner.work.datafiles import locate_files
from tests import web


@pytest.fixture
def fetch(tmp_path):
    (tmp_path / "a b.txt").write_text("text")
    (tmp_path / "a%20b.txt").write_text("text")
    command = [sys.executable, web.__file__, "127.0.0.1", "."]

    def fetch(url, size=None):
        details = {"files": [(None, size, url.format(host=f"127.0.0.1:{port}"))], "grouped": False}
        locate_files(details, str(tmp_path / "downloads"))
        return details["variables"]["file"]

    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        port = int(server.stdout.readline())
        yield fetch
        server.kill()


def test_a_url_may_hold_a_login_and_a_space_as_an_input_may(fetch):
    path = Path(fetch(f"http://{web.LOGIN}@{{host}}/a b.txt", size=4))
    assert (path.name, path.read_text()) == ("a b.txt", "text")


@pytest.mark.parametrize("url", [f"http://{web.LOGIN}@{{host}}/absent", f"http://{{host}}/absent?token={web.TOKEN}"])
def test_a_failure_shows_no_password_or_token(fetch, url):
    with pytest.raises(Failure, match=r"http://127.0.0.1:\d+/absent can't be read: HTTP Error 404") as failed:
        fetch(url)
    assert "pa55word" not in failed.value.message and web.TOKEN not in failed.value.message


def test_a_file_of_another_size_than_the_catalogue_says_is_refused(fetch, tmp_path):
    with pytest.raises(Failure, match="it has 4 bytes, not 5"):
        fetch((tmp_path / "a b.txt").as_uri(), size=5)


def test_other_schemes_go_to_the_program(fetch):
    assert fetch("root://store//b") == "root://store//b"
