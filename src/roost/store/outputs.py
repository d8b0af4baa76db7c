"""Tasks' output folders: naming them, filling them, and keeping them in step with the plan."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from roost.common.folders import link_stays_inside, remove
from roost.common.manifest import FILE, FOLDER, LINK, Entry
from roost.common.values import texts_in
from roost.spec.model import RESULT_FILES
from roost.store.journal import Journal
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger, Result

_LONGEST_NAME = 200


class BadParcel(Exception):
    """What a host sent isn't what it says it sent."""


class UnusableOutput(Exception):
    """The task's own outputs can't go where they belong."""


def folder_name(point: str, labels: Sequence[str]) -> str:
    """Empty for a step without parameters. Escaping is reversible, and only shortened names hold an @."""
    texts = texts_in(point)
    name = ",".join(
        f"{label}={quote(texts[label], '+', errors='surrogateescape')}" for label in labels if label in texts
    )
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 33]}@{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def top_level(result: Result) -> list[str]:
    return list(dict.fromkeys(path.partition("/")[0] for path, _ in result.get("outputs") or ()))


def is_intact(folder: Path, result: Result) -> bool:
    try:
        return all(os.lstat(f"{folder}/{path}").st_size == size or size < 0 for path, size in result.get("outputs"))
    except OSError:
        return False


class Outputs:
    """Outputs that the plan no longer has are retired, not deleted, and return with their point.

    Whatever else a user has put in a task's folder stays where it is.
    """

    def __init__(self, layout: StepLayout) -> None:
        self.layout = layout

    def where(self, point: str, result: Result) -> Path:
        return self._retired(point) if result.get("retired") else self.layout.results / result.get("folder")

    def install(self, point: str, folder: str, attempt: int, parcel: Sequence[Entry]) -> dict[str, Any]:
        """Move an attempt's staged files into place. Returns what its result should say of them."""
        staged = f"{self.layout.staging}/{attempt}"
        extra: dict[str, Any] = {}
        try:
            tops = _assemble(staged, parcel)
            if "outputs" in tops:
                outputs = [
                    [entry.path[8:], entry.size if entry.kind == FILE else -1]
                    for entry in parcel
                    if entry.path[:8] == "outputs/"
                ]
                self._place(f"{staged}/outputs", folder)
                remove(str(self._retired(point)))
                extra.update(folder=folder, outputs=outputs)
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

    def discard(self, point: str, result: Result) -> None:
        folder = self.where(point, result)
        for name in top_level(result):
            remove(str(folder / name))
        self._tidy(folder)

    def retire(self, journal: Journal, points: Iterable[str]) -> None:
        changes = {}
        for point in points:
            result = journal.ledger.results.get(point)
            if result and result.get("outputs") and not result.get("retired"):
                self.layout.retired.mkdir(parents=True, exist_ok=True)
                if self.where(point, result).exists():
                    self._move(self.where(point, result), self._retired(point), top_level(result))
                changes[point] = {"retired": True}
        if changes:
            journal.commit({"is": "amend", "changes": changes})

    def reconcile(self, journal: Journal, losers_may_lack: bool) -> None:
        """Leave in the step's folder just the outputs of the plan's results, and forget results that lost theirs."""
        ledger = journal.ledger
        having = {point: result for point, result in ledger.results.items() if result.extra and result.get("outputs")}
        wanted = _wanted_folders(ledger) if having else {}
        self.retire(journal, [point for point, result in having.items() if wanted.get(point) != result.get("folder")])
        changes: dict[str, dict[str, Any]] = {}
        lost = []
        for point, folder in wanted.items():
            result = ledger.results[point]
            if not is_intact(self.where(point, result), result):
                lost.append(point)
            elif result.get("retired"):
                self._move(self._retired(point), self.layout.results / folder, top_level(result))
                changes[point] = {"retired": False, "folder": folder}
        self.retire(journal, lost)
        if losers_may_lack:
            changes.update({point: {"outputs": None, "dropped": True} for point in lost})
        elif lost:
            journal.commit({"is": "forget", "points": lost})
        if changes:
            journal.commit({"is": "amend", "changes": changes})

    def _move(self, source: Path, target: Path, names: list[str]) -> None:
        """Move some of a folder's entries, replacing any of the same names."""
        if source != self.layout.results and not os.path.lexists(target) and {*os.listdir(source)} == {*names}:
            source.rename(target)
            return
        target.mkdir(exist_ok=True)
        for name in names:
            remove(str(target / name))
            with suppress(FileNotFoundError):
                (source / name).rename(target / name)
        self._tidy(source)

    def _tidy(self, folder: Path) -> None:
        if folder != self.layout.results:
            with suppress(OSError):
                folder.rmdir()

    def _retired(self, point: str) -> Path:
        return self.layout.retired / _digest(point)

    def _place(self, staged: str, folder: str) -> None:
        names = os.listdir(staged)
        if not folder and (clash := set(names).intersection(RESULT_FILES)):
            raise UnusableOutput(f"its output {clash.pop()} has the name of one of roost's own files; rename it")
        self._move(Path(staged), self.layout.results / folder, names)


def _wanted_folders(ledger: Ledger) -> dict[str, str]:
    points = (ledger.points[task] for task, result in ledger.successes() if result.get("outputs"))
    return {point: folder_name(point, ledger.labels) for point in points}


def _assemble(root: str, parcel: Sequence[Entry]) -> set[str]:
    """Build a parcel's tree from its staged files. Links come last, so that nothing is written through one."""
    remove(root)
    entries = [(number, entry) for number, entry in enumerate(parcel) if entry.kind in (FILE, FOLDER, LINK)]
    try:
        for number, entry in entries:
            parts = entry.path.split("/")
            if parts[0] not in ("outputs", "scratch") or {"", ".", ".."}.intersection(parts):
                raise BadParcel(f"{entry.path!r} lies outside its folder")
            if len(parts) == 1 and entry.kind != FOLDER:
                raise BadParcel(f"{entry.path!r} should be a folder")
            path = f"{root}/{entry.path}"
            os.makedirs(path if entry.kind == FOLDER else os.path.dirname(path), exist_ok=True)
            if entry.kind == FILE:
                if os.path.getsize(f"{root}.{number}") != entry.size:
                    raise BadParcel(f"{entry.path} arrived incomplete")
                os.rename(f"{root}.{number}", path)
            if entry.kind != LINK:
                os.chmod(path, entry.mode & 0o777 | (0o700 if entry.kind == FOLDER else 0o400))
        links = [entry for _, entry in entries if entry.kind == LINK]
        for entry in links:
            os.symlink(entry.target, f"{root}/{entry.path}")
        for entry in links:
            if not link_stays_inside(f"{root}/{entry.path}", f"{root}/{entry.path.partition('/')[0]}"):
                raise BadParcel(f"the link {entry.path!r} leads outside its folder")
    except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, ValueError) as error:
        raise BadParcel(f"its outputs don't fit together: {error}") from None
    return {entry.path.partition("/")[0] for _, entry in entries}
