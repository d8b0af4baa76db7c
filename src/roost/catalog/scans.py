"""Working out how a scan changes a dataset. Files that it doesn't change keep their names, so their tasks stay done."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from roost.errors import RoostError
from roost.store.catalog import Catalog, Replica

Scan = Mapping[str, Iterable[Mapping[str, Any]]]  # by host, what `roost.runner.programs.scan` found
_Files = dict[str, dict[str, Replica]]  # by name and host


def rescanned(known: Iterable[Replica], scan: Scan, glob: str | None) -> set[Replica]:
    """The dataset's replicas after a scan. Without a glob, the scan speaks for everything on its hosts."""
    found = {
        (host, file["path"]): Replica(file["path"], host, file["path"], file["size"], file["digest"], None)
        for host, listing in scan.items()
        for file in listing
    }
    pattern = None if glob is None else glob.split("/")
    files: _Files = defaultdict(dict)
    unsure = []
    for old in known:
        new = found.get((old.host, old.path))
        if new is None:
            if old.host not in scan or (pattern is not None and not _matches(old.path.split("/"), pattern)):
                files[old.name][old.host] = old
        elif new.digest == old.digest:
            files[old.name][old.host] = old
            del found[old.host, old.path]
        else:
            unsure.append(new._replace(name=old.name, url=old.url))
    for new in sorted(unsure):  # changed, or listed by a table and never scanned before
        others = files[new.name].values()
        del found[new.host, new.path]
        if all(other.digest in (None, new.digest) and other.size in (None, new.size) for other in others):
            files[new.name][new.host] = new
        else:
            found[new.host, new.path] = new._replace(name=new.path, url=None)
    _place(found.values(), files)
    return {replica for copies in files.values() for replica in copies.values()}


def _place(newcomers: Iterable[Replica], files: _Files) -> None:
    """Make each newcomer a replica of a file that its host lacks, if file name and contents match, or a new file."""
    # Copies with one path and the same contents stay together.
    groups: dict[tuple[str, str | None], dict[str, Replica]] = defaultdict(dict)
    for new in newcomers:
        groups[new.path, new.digest][new.host] = new
    # Equal files (thousands of empty ones, say) are pooled by their hosts, so that a search stays short.
    pools: dict[tuple[str, str | None], dict[frozenset[str], list[str]]] = defaultdict(lambda: defaultdict(list))

    def index(name: str) -> None:
        hosts = frozenset(files[name])
        for key in {(like, old.digest) for old in files[name].values() if old.digest for like in _likenesses(old.path)}:
            pools[key][hosts].append(name)

    def twin(like: str, digest: str | None, hosts: Iterable[str]) -> str | None:
        for holders, names in pools.get((like, digest), {}).items():
            while names and holders.isdisjoint(hosts):
                name = names.pop()
                if len(files[name]) == len(holders):  # or else it has gained hosts, and is in another pool
                    return name
        return None

    digests = {digest for _, digest in groups}
    for name in sorted(files, reverse=True):
        if any(old.digest in digests for old in files[name].values()):
            index(name)
    waiting = sorted(groups)
    for closeness in range(2):
        unplaced = []
        for path, digest in waiting:
            group = groups[path, digest]
            chosen = twin(_likenesses(path)[closeness], digest, group)
            if chosen is None and closeness == 0:
                unplaced.append((path, digest))
                continue
            chosen = chosen or _free_name(path, digest or "", files)
            files[chosen].update({host: new._replace(name=chosen) for host, new in group.items()})
            index(chosen)
        waiting = unplaced


def _likenesses(path: str) -> tuple[str, str]:
    """What a file may share with its twin, closest first."""
    return path, posixpath.basename(path)


def _free_name(path: str, digest: str, files: _Files) -> str:
    name = path
    while files.get(name):
        name += f"@{digest[:8]}"
    return name


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether `glob.glob` would find the path, if it existed."""
    if not parts or not pattern:
        return not parts and not pattern
    hidden = parts[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        deeper = not hidden and (_matches(parts[1:], pattern) or _matches(parts[1:], pattern[1:]))
        return deeper or _matches(parts, pattern[1:])
    return not hidden and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def add_scan(catalog: Catalog, name: str, scan: Scan, glob: str | None = None) -> int:
    """Files that the absolute glob matches (without one, all files) and that the scanned hosts lack are dropped.

    Returns the change in the file count.
    """
    listings = {host: list(listing) for host, listing in scan.items()}

    def revised(old: set[Replica]) -> set[Replica]:
        new = rescanned(old, listings, glob)
        if new == old and not any(listings.values()):
            raise RoostError(f"No file matches {glob or 'the glob'} on {', '.join(sorted(scan)) or 'any host'}.")
        return new

    return catalog.revise(name, revised)
