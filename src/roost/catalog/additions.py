"""Adding a table's rows, or what a scan found, to a dataset. Each returns the change in its file count."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from roost.catalog.rows import replicas_in
from roost.catalog.scans import Scan, rescanned
from roost.errors import RoostError
from roost.store.catalog import Catalog, Replica


def add_rows(catalog: Catalog, name: str, rows: Iterable[Mapping[str, Any]]) -> int:
    """Each row has `host`, `path` and perhaps `size`, `name` and `url`."""
    return catalog.add(name, replicas_in(rows))


def add_scan(catalog: Catalog, name: str, scan: Scan, glob: str | None = None) -> int:
    """Files that the absolute glob matches (without one, all files) and that the scanned hosts lack are dropped."""
    listings = {host: list(listing) for host, listing in scan.items()}

    def revised(old: set[Replica]) -> set[Replica]:
        new = rescanned(old, listings, glob)
        if new == old and not any(listings.values()):
            raise RoostError(f"No file matches {glob or 'the glob'} on {', '.join(sorted(scan)) or 'any host'}.")
        return new

    return catalog.revise(name, revised)
