"""A server that wants a login, with a conda channel of one package, and a wheel."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

LOGIN = "ann:pa55word"
PLACEHOLDER = "/opt/placeholder".ljust(255, "_")
WHEEL = "secret_sauce-1.0-py3-none-any.whl"


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers.get("Authorization") != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return self.send_error(401)
        del self.headers["If-Modified-Since"]  # a file may change twice in a second
        return super().send_head()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """Gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def publish_greeter(folder, version):
    """`greet` prints its version, the prefix that was written into it, and what its activation script exports."""
    files = {
        "bin/greet": f'#!/bin/sh\necho {version} "{PLACEHOLDER}" "$GREETING"\n',
        "etc/conda/activate.d/greeter.sh": "export GREETING=hello\n",
    }
    paths = [
        {"_path": path, "path_type": "hardlink", "size_in_bytes": len(text), "sha256": _sha256(text.encode())}
        for path, text in files.items()
    ]
    paths[0] |= {"prefix_placeholder": PLACEHOLDER, "file_mode": "text"}
    index = {
        "name": "greeter",
        "version": version,
        "build": "0",
        "build_number": 0,
        "subdir": "noarch",
        "noarch": "generic",
    }
    files |= {"info/index.json": json.dumps(index), "info/paths.json": json.dumps({"paths_version": 1, "paths": paths})}
    package = folder / f"noarch/greeter-{version}-0.tar.bz2"
    package.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(package, "w:bz2") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size, member.mode = len(text), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    packages = {package.name: index | {"depends": [], "sha256": _sha256(package.read_bytes())}}
    (folder / "noarch/repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": packages}))


def publish_wheel(folder):
    """It needs six."""
    with zipfile.ZipFile(folder / WHEEL, "w") as wheel:
        wheel.writestr("secret_sauce.py", "import six\nNEXT = 7\n")
        info = "secret_sauce-1.0.dist-info"
        wheel.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: secret-sauce\nVersion: 1.0\nRequires-Dist: six\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


def _sha256(data):
    return hashlib.sha256(data).hexdigest()
