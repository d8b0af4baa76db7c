"""What the catalogue holds and reports."""

from __future__ import annotations

from typing import NamedTuple


class Replica(NamedTuple):
    """One host's copy of a file, and one row of the database. Copies of one file share a name."""

    name: str
    host: str
    path: str
    size: int | None
    digest: str | None  # known only from a scan
    url: str | None


class DataFile(NamedTuple):
    name: str
    size: int | None
    digest: str | None
    url: str | None
    replicas: dict[str, str]  # host to path


class Dataset(NamedTuple):
    name: str
    files: int
    bytes: int | None  # each file counted once; None if any size is unknown
    hosts: int


class Holding(NamedTuple):
    """One host's share of a dataset."""

    host: str
    files: int
    bytes: int | None  # None if any size is unknown
