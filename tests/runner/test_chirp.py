import errno
import os
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from roost.runner.mail import chirp as module
from roost.runner.mail.chirp import Chirp, ChirpDisabled


class Starter:
    """The starter's side of the protocol, on a folder. `faults` replaces a command's next reply."""

    def __init__(self, folder, host="127.0.0.1"):
        self.folder = folder
        self.faults = {}
        self.requests = []
        self.connections = 0
        self.room = None  # bytes that a file keeps, as when closing it exceeds a quota
        self.listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                link, _ = self.listener.accept()
                self.connections += 1
                threading.Thread(target=self.serve, args=(link,), daemon=True).start()

    def serve(self, link):
        with link, link.makefile("rb") as requests, suppress(OSError):
            link.sendall(b"0\n" if requests.readline() == b"cookie secret\n" else b"-1\n")
            for line in requests:
                words = [os.fsdecode(re.sub(rb"\\(.)", rb"\1", word)) for word in re.findall(rb"(?:\\.|\S)+", line)]
                self.requests.append(words)
                reply = self.faults.pop(words[0], None)
                if reply is None:
                    try:
                        reply = self.answer(link, requests, words[0], self.folder / words[1], *words[2:])
                    except FileNotFoundError:
                        reply = b"-3\n"
                link.sendall(reply.removesuffix(b"<close>"))
                if reply.endswith(b"<close>"):
                    return

    def answer(self, link, requests, command, path, *rest):
        if command == "putfile":
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, int(rest[0])), "wb") as file:
                if rest[1] == "0":
                    return b"7\n"
                link.sendall(b"7\n")
                file.write(requests.read(int(rest[1]))[: self.room])
            return self.faults.pop("body", f"{rest[1]}\n".encode())
        if command == "getfile":
            data = path.read_bytes()
            return b"%d\n%s" % (len(data), data) if data else b"-5\n"
        if command == "getdir":
            data = b"".join(os.fsencode(name) + b"\n" for name in os.listdir(path)) + b"\n"
            return b"%d\n%s" % (len(data), data)
        if command == "stat":
            return b"0\n1 2 3 4 5 6 7 %d 9 10 11 12 13\n" % path.stat().st_size
        if command == "rename":
            path.rename(self.folder / rest[0])
        else:
            assert command == "unlink"
            path.unlink()
        return b"0\n"

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.fixture
def starter(tmp_path):
    starter = Starter(tmp_path)
    yield starter
    starter.close()


@pytest.fixture
def chirp(starter):
    chirp = Chirp("127.0.0.1", starter.port, "secret")
    yield chirp
    chirp.close()


@pytest.mark.parametrize("name", ["plain", "red fox\tand\rtab", "c:\\d\\", "é\udcff"], ids=ascii)
@pytest.mark.parametrize("size", [0, 1, 3_000_000])
def test_a_files_life(chirp, starter, name, size):
    data = os.urandom(size)
    chirp.put(name + ".part", data)
    chirp.rename(name + ".part", name)
    assert (starter.folder / name).stat().st_mode & 0o777 == 0o600
    assert chirp.listdir(".") == [name]
    assert chirp.get(name) == data
    chirp.unlink(name)
    assert chirp.listdir(".") == []
    with pytest.raises(FileNotFoundError):
        chirp.get(name)
    assert starter.connections == 1


def test_a_body_is_never_announced_for_a_file_that_cant_be_opened(chirp, starter):
    with pytest.raises(FileNotFoundError):
        chirp.put("absent/file", b"data")
    assert starter.requests == [["putfile", "absent/file", "384", "0"]]


@pytest.mark.parametrize("reply", [b"2\n", b"-127\n", b"-8\n", None])
def test_a_short_write_is_a_full_disk(chirp, starter, reply):
    if reply:
        starter.faults["body"] = reply
    else:
        starter.room = 2
    with pytest.raises(OSError) as caught:
        chirp.put("file", b"data")
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (b"-17\n", ConnectionError),
        (b"-8\n", ChirpDisabled),
        (b"-2\n", ChirpDisabled),
        (b"-13\n", IsADirectoryError),
        (b"<close>", ConnectionError),
        (b"9\nhalf<close>", ConnectionError),
        (b"nonsense\n", ConnectionError),
        (b"", ConnectionError),
    ],
)
def test_the_next_request_works_after_any_error(chirp, starter, monkeypatch, reply, error):
    (starter.folder / "file").write_bytes(b"data")
    starter.faults["getfile"] = reply
    with monkeypatch.context() as patch, pytest.raises(error):
        if not reply:
            patch.setattr(module, "TIMEOUT", 0.2)
        chirp.get("file")
    assert chirp.get("file") == b"data"


@pytest.mark.parametrize("name", ["a\nunlink b", "", "x" * 6000], ids=["newline", "empty", "long"])
def test_a_path_that_would_break_the_line_is_not_sent(chirp, starter, name):
    with pytest.raises(OSError) as caught:
        chirp.get(name)
    assert caught.value.errno in (errno.EINVAL, errno.ENAMETOOLONG)
    assert not starter.requests


def test_a_wrong_cookie(starter):
    with pytest.raises(ChirpDisabled):
        Chirp("127.0.0.1", starter.port, "stale").listdir(".")


def test_threads_get_their_own_replies(chirp):
    def round_trip(number):
        chirp.put(str(number), b"%d" % number * 999)
        return chirp.get(str(number))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_trip, range(100))) == [b"%d" % number * 999 for number in range(100)]


@pytest.mark.parametrize(("host", "named"), [("127.0.0.1", True), ("127.0.0.1", False), ("::1", True)])
def test_finding_the_starter(tmp_path, monkeypatch, host, named):
    try:
        starter = Starter(tmp_path, host)
    except OSError:
        pytest.skip("no IPv6")
    config = tmp_path / ("elsewhere" if named else ".chirp.config")
    monkeypatch.setenv("_CONDOR_SCRATCH_DIR", str(tmp_path))
    monkeypatch.setenv("_CONDOR_CHIRP_CONFIG", str(tmp_path / "elsewhere"))
    assert Chirp.connect() is None
    config.write_text(f"{host} {starter.port} secret\n")
    chirp = Chirp.connect()
    assert chirp.listdir(".") == [config.name]
    chirp.close()
    starter.close()
