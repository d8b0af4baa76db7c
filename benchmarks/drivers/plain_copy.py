"""One file over one TCP connection: `receive ADDRESS FILE` prints its port, for `send ADDRESS PORT FILE`."""

import shutil
import socket
import sys


def receive(address: str, path: str) -> None:
    with socket.create_server((address, 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        link, _ = listener.accept()
    with link, link.makefile("rb") as source, open(path, "wb") as file:
        shutil.copyfileobj(source, file, 1 << 20)


def send(address: str, port: str, path: str) -> None:
    with socket.create_connection((address, int(port))) as link, open(path, "rb") as file:
        link.sendfile(file)


if __name__ == "__main__":
    if sys.argv[1] == "receive":
        receive(*sys.argv[2:])
    else:
        send(*sys.argv[2:])
