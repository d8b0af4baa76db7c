"""Taking a task's outputs from its scratch folder, which is the current folder."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress

from roost.common.failure import OUTPUTS, Failure
from roost.common.folders import link_stays_inside, remove
from roost.common.manifest import FILE, FOLDER, LARGE_FILE, LINK, Entry, copy_file, file_digest
from roost.common.values import expand


def find_outputs(
    patterns: Sequence[str], texts: Mapping[str, str], is_input: Callable[[str], bool], optional: Container[str] = ()
) -> list[str]:
    """The paths that the patterns match, without those that lie inside another.

    `is_input` says whether a path is an input that the task left as it was.
    """
    found = set()
    for pattern in patterns:
        matched = matches(pattern, texts)
        for path in matched:
            if os.path.isabs(path) or path.split("/")[0] == "..":
                raise Failure(OUTPUTS, f"output {path!r} lies outside the scratch folder")
        made = [path for path in matched if not is_input(path)]
        if not made and pattern not in optional:
            reason = f" ({matched[0]!r} is an input that it didn't change)" if matched else ""
            raise Failure(OUTPUTS, f"it left no output {expand(pattern, texts)!r}{reason}")
        found.update(made)
    if "." in found:
        found = {*found, *os.listdir()} - {"."}
    return sorted(path for path in found if not _inside_any(path, found))


def is_output(path: str, patterns: Sequence[str], texts: Mapping[str, str]) -> bool:
    """Whether a file would come home, by its own name, in a folder, or through a link."""
    path = os.path.realpath(path)
    with suppress(KeyError):  # an unset variable fails the task later
        for pattern in patterns:
            if any(f"{path}/".startswith(f"{os.path.realpath(match)}/") for match in matches(pattern, texts)):
                return True
    return False


def matches(pattern: str, texts: Mapping[str, str]) -> list[str]:
    literal = expand(pattern, texts)
    if os.path.exists(literal):
        return [os.path.normpath(literal)]
    import glob

    paths = glob.glob(expand(pattern, texts, glob.escape), recursive=True)
    return sorted(os.path.normpath(path) for path in paths if os.path.exists(path))


def _inside_any(path: str, others: set[str]) -> bool:
    while path := path.rpartition("/")[0]:
        if path in others:
            return True
    return False


class OutputManifest:
    """Files set aside for sending, under numbered names.

    With `hashes_later`, a large file may be left without a digest, for whoever reads it on its way home.
    """

    def __init__(self, prefix: str, hashes_later: bool = False) -> None:
        self.prefix = prefix
        self._hashes_later = hashes_later
        self.entries: list[Entry] = []
        self.taken: Container[str] = ()  # paths to pass over, as another manifest has them
        self._moves: dict[str, str] = {}  # the files that have yet to be moved, by their numbered names

    def add(self, path: str, under: str, move: bool, lenient: bool = False) -> None:
        """Links that stay inside `path` are kept, and others followed. `lenient` leaves out what can't be sent."""
        folder = path.rpartition("/")[0]
        is_behind_link = folder != "" and os.path.realpath(folder) != os.path.abspath(folder)
        self._add(path, path, under, move and not is_behind_link, lenient, 0)

    def close(self) -> None:
        """Files are moved last, since links to them may have had to be followed."""
        for target, source in self._moves.items():
            os.rename(source, target)

    def put(self, number: int, path: str) -> None:
        """In place of `close`: move an entry's file straight to where it is to stay."""
        name = f"{self.prefix}.{number}"
        os.rename(self._moves.get(name, name), path)

    def stage(self, prefix: str) -> None:
        """On the submit side, put large files where the steward expects them. Any that can't be put there is sent."""
        for number, entry in enumerate(self.entries):
            if entry.size >= LARGE_FILE:
                with suppress(OSError):
                    self.entries[number] = entry._replace(digest=_move(f"{self.prefix}.{number}", f"{prefix}.{number}"))

    def _add(self, path: str, top: str, under: str, move: bool, lenient: bool, links: int) -> None:
        name = os.path.normpath(f"{under}/{path}")
        if path in self.taken:
            return
        found = os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            if path != top and not links and link_stays_inside(path, top):
                self.entries.append(Entry(name, LINK, target=os.readlink(path)))
                return
            if lenient:
                return
            if links > 8 or not os.path.exists(path):
                raise Failure(OUTPUTS, f"output {path!r} is a link that leads nowhere")
            found, move = os.stat(path), False
            if path != top:
                links += 1
        if stat.S_ISDIR(found.st_mode):
            self.entries.append(Entry(name, FOLDER, found.st_mode & 0o777, modified=found.st_mtime_ns))
            if move or lenient:
                os.chmod(path, 0o700)
            for child in sorted(os.listdir(path)):
                self._add(f"{path}/{child}", top, under, move, lenient, links)
        elif stat.S_ISREG(found.st_mode):
            self._add_file(path, name, found, move)
        elif not lenient:
            raise Failure(OUTPUTS, f"output {path!r} is neither a file nor a folder")

    def _add_file(self, path: str, name: str, found: os.stat_result, move: bool) -> None:
        target = f"{self.prefix}.{len(self.entries)}"
        if move and found.st_nlink == 1 and found.st_mode & 0o400:
            self._moves[target] = path
            digest = "" if self._hashes_later and found.st_size >= LARGE_FILE else file_digest(path)
        else:
            digest = copy_file(path, target, found.st_size)
        self.entries.append(Entry(name, FILE, found.st_mode & 0o777, found.st_size, digest, found.st_mtime_ns))


def _move(source: str, target: str) -> str:
    """Returns the file's digest. It gets the group and the access list that a new file would get there."""
    found, folder = os.stat(source), os.stat(os.path.dirname(target))
    if (found.st_dev, found.st_gid) == (folder.st_dev, folder.st_gid) and not _passes_on_access(target):
        digest = file_digest(source)
        with suppress(OSError):  # two mounts of one disk
            os.rename(source, target)
            return digest
    try:
        digest = copy_file(source, target, found.st_size)
    except OSError:
        remove(target)
        raise
    os.unlink(source)
    return digest


def _passes_on_access(path: str) -> bool:
    """Whether the folder that holds it has a default access list."""
    with suppress(OSError):
        return bool(os.getxattr(os.path.dirname(path), "system.posix_acl_default"))
    return False
