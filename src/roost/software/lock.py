"""The lock file: the exact packages for each of an experiment's requests."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from roost.files import replacing
from roost.software.request import Request, SoftwareError

FORMAT = 1


class CondaPackage(TypedDict):
    name: str
    version: str
    build: str
    channel: str  # as the request names it
    subdir: str
    file: str
    sha256: str
    noarch: str | None
    site_packages: str | None  # where a Python keeps its packages, if it says


class PipPackage(TypedDict):
    pin: str  # NAME==VERSION, or NAME @ URL
    hashes: list[str]


class Locked(TypedDict):
    request: dict[str, list[str] | str]
    machine: str
    conda: list[CondaPackage]  # each after those that it depends on
    pip: list[PipPackage]


def digest_of_packages(locked: Locked) -> str:
    """Whichever request chose them, and wherever they are fetched from."""
    packages = [sorted(package["sha256"] for package in locked["conda"]), locked["pip"], locked["request"]["glibc"]]
    return hashlib.sha256(json.dumps(packages, sort_keys=True).encode()).hexdigest()[:24]


def versions_in(locked: Locked) -> dict[str, str]:
    versions = {package["name"]: package["version"] for package in locked["conda"]}
    for package in locked["pip"]:
        name, _, version = package["pin"].replace(" @ ", "==").partition("==")
        versions[name] = version
    return versions


class LockFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, request: Request) -> Locked | None:
        wanted = (request.public(), os.uname().machine)
        return next((each for each in self._read() if (each["request"], each["machine"]) == wanted), None)

    def put(self, locked: Locked) -> None:
        """It replaces any other for the same request and machine."""
        key = (locked["request"], locked["machine"])
        self._write([*(each for each in self._read() if (each["request"], each["machine"]) != key), locked])

    def keep_only(self, requests: Sequence[Request]) -> None:
        wanted, environments = [request.public() for request in requests], self._read()
        if any(each["request"] not in wanted for each in environments):
            self._write([each for each in environments if each["request"] in wanted])

    def _read(self) -> list[Locked]:
        try:
            document = json.loads(self.path.read_bytes())
            if document["roost_lock"] > FORMAT:
                raise SoftwareError(f"{self.path} is from a newer roost. Upgrade this one.")
            environments: list[Locked] = document["environments"]
            for each in environments:
                _check_keys(each)
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError):
            mend = "Restore it, or move it away to have the versions chosen afresh."
            raise SoftwareError(f"{self.path} is damaged, or isn't a lock of roost's. {mend}") from None
        return environments

    def _write(self, environments: list[Locked]) -> None:
        environments.sort(key=lambda each: json.dumps([each["request"], each["machine"]]))
        try:
            with replacing(self.path) as file:
                file.write(json.dumps({"roost_lock": FORMAT, "environments": environments}, indent=1).encode() + b"\n")
        except OSError as error:
            raise SoftwareError(f"{self.path} can't be written: {error.strerror}.") from None


def _check_keys(locked: Locked) -> None:
    tables = [(locked, Locked), *((each, CondaPackage) for each in locked["conda"])]
    for table, kind in [*tables, *((each, PipPackage) for each in locked["pip"])]:
        if set(table) != set(kind.__annotations__):
            raise KeyError
