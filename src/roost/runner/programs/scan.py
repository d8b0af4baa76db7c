"""List the files that match a glob, a JSON object a line: ``python scan.py GLOB``.

This file is sent to hosts by itself, so it imports nothing of roost's.
"""

from __future__ import annotations

import glob
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from typing import Any


def scan(pattern: str) -> Iterator[dict[str, Any]]:
    """Each matching file's absolute path, size and SHA-256. Raises OSError for one that can't be read."""
    for path in sorted({os.path.abspath(path) for path in glob.iglob(pattern, recursive=True)}):
        if not os.path.isfile(path):
            continue
        digest, size = hashlib.sha256(), 0
        try:
            with open(path, "rb", buffering=0) as file:
                while chunk := file.read(1 << 18):
                    digest.update(chunk)
                    size += len(chunk)
        except FileNotFoundError:  # removed since it was listed
            continue
        yield {"path": path, "size": size, "digest": digest.hexdigest()}


def main(arguments: list[str]) -> int:
    if len(arguments) != 1:
        print("usage: scan.py GLOB", file=sys.stderr)
        return 2
    try:
        for found in scan(arguments[0]):
            print(json.dumps(found))
    except OSError as error:  # leaving the file out would pass for its having vanished
        print(f"Can't scan {arguments[0]}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
