"""Tasks' output folders: naming them, filling them, and moving outputs to and from `.retired`."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from roost.common.folders import remove, size_of
from roost.common.manifest import FILE, Entry
from roost.common.values import texts_in, values_in
from roost.files import read_json, write_json
from roost.spec.model import RESULT_FILES
from roost.store.integrity import Integrity, integrity_of, stamped
from roost.store.layout import StepLayout
from roost.store.parcels import assemble
from roost.store.records import NO_FILE, Extra, Output, Result

_LONGEST_NAME = 200
_DISPLACED = "displaced@"


class UnusableOutput(Exception):
    """The task's own outputs can't go where they belong."""


def folder_name(point: str, labels: Iterable[str]) -> str:
    """Empty for a step without parameters. Escaping is reversible, and only shortened names hold an @."""
    texts = texts_in(point)
    name = ",".join(
        f"{label}={quote(texts[label], '+', errors='surrogateescape')}" for label in labels if label in texts
    )
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 33]}@{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def top_level(result: Result) -> list[str]:
    return list(dict.fromkeys(output.path.partition("/")[0] for output in result.outputs))


def is_intact(folder: Path, result: Result) -> bool:
    return integrity_of(str(folder), result.outputs) < Integrity.MISSING


class Outputs:
    """Only the paths that a result lists are moved or deleted. Whatever else a user has put beside them stays.

    A move may be cut short, or made again, at any point: the journal doesn't say whether outputs are retired.
    """

    def __init__(self, layout: StepLayout) -> None:
        self.layout = layout
        self._results = str(layout.results)
        self._uncounted = 0  # bytes that have gone to .retired since they were last counted

    def place_of(self, point: str, result: Result) -> str:
        """Where the outputs of a result in the ledger belong."""
        if result.get("retired"):  # by format 1, which kept one folder for a point
            return f"{self.layout.retired}/{_digest(point)}"
        return self._folder(result.get("folder"))

    def retired_place(self, point: str, attempt: int) -> str:
        return f"{self.layout.retired}/{folder_name(point, values_in(point)) or 'task'}@{attempt:x}"

    def install(self, point: str, folder: str, attempt: int, parcel: Sequence[Entry]) -> Extra:
        """Move an attempt's staged files into place. Returns what its result should say of them."""
        staged = f"{self.layout.staging}/{attempt}"
        extra: Extra = {}
        try:
            tops = assemble(staged, parcel)
            if "outputs" in tops:
                outputs = [_output_of(entry) for entry in parcel if entry.path.startswith("outputs/")]
                if not folder and (clash := set(os.listdir(f"{staged}/outputs")).intersection(RESULT_FILES)):
                    raise UnusableOutput(
                        f"its output {clash.pop()} has the name of one of roost's own files; rename it"
                    )
                self._move(f"{staged}/outputs", self._folder(folder), outputs)
                extra = {"folder": folder, "outputs": stamped(self._folder(folder), outputs)}
            if "scratch" in tops:
                kept = self.layout.kept / (folder or "task")
                self.layout.kept.mkdir(parents=True, exist_ok=True)
                remove(str(kept))
                os.chmod(f"{staged}/scratch", 0o700)
                os.rename(f"{staged}/scratch", kept)
                extra["kept_here"] = kept.name
        finally:
            remove(staged)
        return extra

    def are_edited(self, point: str, result: Result) -> bool:
        outputs = result.outputs
        return bool(outputs) and integrity_of(self.place_of(point, result), outputs) == Integrity.EDITED

    def discard(self, point: str, result: Result) -> None:
        """Delete outputs that can be made again. Edited ones can't, so they are retired."""
        if self.are_edited(point, result):
            self.retire_all({point: result})
            return
        folder, outputs = self.place_of(point, result), result.outputs
        for output in outputs:
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                os.unlink(f"{folder}/{output.path}")
        self._prune(folder, outputs)

    def retire_all(self, results: Mapping[str, Result]) -> None:
        for point, result in results.items():
            if result.get("outputs") and os.path.isdir(source := self.place_of(point, result)):
                os.makedirs(self.layout.retired, exist_ok=True)
                moved = self._move(source, self.retired_place(point, result.attempt), result.outputs)
                if not result.get("retired"):
                    self._uncounted += moved
        self._count_retired()

    def bring_back_all(self, results: Mapping[str, Result]) -> None:
        for point, result in results.items():
            if result.get("outputs") and os.path.isdir(source := self.retired_place(point, result.attempt)):
                self._uncounted -= self._move(source, self.place_of(point, result), result.outputs)
        self._count_retired()

    def set_aside(self, path: Path | str) -> Path:
        """Move something that is in roost's way, and say where to. It isn't roost's, so `clean` leaves it."""
        folder = self.layout.retired / f"{_DISPLACED}{os.urandom(6).hex()}"
        folder.mkdir(parents=True)
        moved = Path(path).rename(folder / os.path.basename(path))
        self.layout.displaced_mark.touch()
        return moved

    def displaced(self) -> list[Path]:
        if not self.layout.displaced_mark.exists():  # which spares listing a long history
            return []
        return [self.layout.retired / name for name in self._retired_names() if name.startswith(_DISPLACED)]

    def retired_folders(self) -> list[str]:
        return [f"{self.layout.retired}/{name}" for name in self._retired_names() if not name.startswith(_DISPLACED)]

    def _retired_names(self) -> list[str]:
        return os.listdir(self.layout.retired) if self.layout.retired.is_dir() else []

    def retired_bytes(self) -> int:
        counted: int | None = read_json(self.layout.retired_bytes)
        if not self.layout.retired.exists():
            return 0
        return sum(map(size_of, self.retired_folders())) if counted is None else counted

    def _count_retired(self) -> None:
        """Keep a total, so that `retired_bytes` need not walk the folder."""
        if self._uncounted:
            counted = read_json(self.layout.retired_bytes)
            total = self.retired_bytes() if counted is None else max(0, counted + self._uncounted)
            write_json(self.layout.retired_bytes, total)
            self._uncounted = 0

    def _folder(self, name: str) -> str:
        return f"{self._results}/{name}" if name else self._results

    def _move(self, source: str, target: str, outputs: Sequence[Output]) -> int:
        """Returns the bytes moved. Outputs that are absent are passed over."""
        if source != self._results and not os.path.lexists(target):
            size = _size_if_only(source, _with_parents(outputs))
            if size is not None:
                os.rename(source, target)
                return size
        size = 0
        folders = []
        for output in outputs:
            old, new = f"{source}/{output.path}", f"{target}/{output.path}"
            if not os.path.lexists(old):
                continue
            if _is_folder(old):
                folders.append((new, os.stat(old)))
                self._make_folder(new)
                continue
            self._make_folder(os.path.dirname(new))
            if os.path.lexists(new):
                self.set_aside(new)
            size += os.lstat(old).st_size
            os.rename(old, new)
        for path, found in folders:
            os.chmod(path, found.st_mode & 0o777 | 0o700)
            os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
        self._prune(source, outputs)
        return size

    def _make_folder(self, path: str) -> None:
        if not os.path.isdir(path):
            self._make_folder(os.path.dirname(path))
            if os.path.lexists(path):
                self.set_aside(path)
            os.mkdir(path)

    def _prune(self, folder: str, outputs: Sequence[Output]) -> None:
        """Remove the folders that outputs have left empty."""
        paths = [f"{folder}/{path}" for path in sorted(_with_parents(outputs), reverse=True)]
        if folder != self._results:
            paths.append(folder)
        for path in paths:
            with suppress(OSError):
                os.rmdir(path)


def _output_of(entry: Entry) -> Output:
    path = entry.path.removeprefix("outputs/")
    return Output(path, entry.size, entry.digest) if entry.kind == FILE else Output(path, NO_FILE, entry.target)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _with_parents(outputs: Iterable[Output]) -> set[str]:
    paths = set()
    for output in outputs:
        path = output.path
        while path and path not in paths:
            paths.add(path)
            path = path.rpartition("/")[0]
    return paths


def _size_if_only(folder: str, paths: set[str]) -> int | None:
    """The bytes in a folder, or None if it holds anything but these paths."""
    size, prefixes = 0, [""]
    for prefix in prefixes:
        for entry in list(os.scandir(f"{folder}/{prefix}")):
            if prefix + entry.name not in paths:
                return None
            if entry.is_dir(follow_symlinks=False):
                prefixes.append(f"{prefix}{entry.name}/")
            else:
                size += entry.stat(follow_symlinks=False).st_size
    return size
