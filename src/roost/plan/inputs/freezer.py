"""From `inputs` patterns to the entries of a scratch folder."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from roost.common.folders import link_stays_inside
from roost.common.held import is_held
from roost.common.manifest import FILE, FOLDER, LINK, URL, Entry, entries_from
from roost.common.urls import Url, digest_of_url, shown, url_in, version_of
from roost.common.values import expand
from roost.plan.inputs.exclusions import Exclusions, OwnFiles
from roost.plan.inputs.globs import Globs
from roost.plan.inputs.held import HeldTree
from roost.spec.model import Spec, Step
from roost.spec.provenance_files import is_provenance, without_provenance
from roost.store.blobs import Store
from roost.store.layout import Layout
from roost.store.signatures import digest_of

_NOTHING_HELD = HeldTree(Layout(Path()), ())


def entries_digest(entries: Iterable[Entry]) -> str:
    """Of all that can change a result: names, contents, links, and which files can be executed."""
    return digest_of([_essentials(entry) for entry in sorted(entries, key=lambda entry: entry.path)])


def _essentials(entry: Entry) -> list[object]:
    if entry.kind in (FILE, URL):
        return [entry.path, entry.digest, entry.mode & 0o100]
    return [entry.path, LINK, entry.target] if entry.kind == LINK else [entry.path, FOLDER]


def scratch_path(path: str) -> str:
    """Where a task finds an input."""
    path = os.path.normpath(path.removeprefix("@"))
    return os.path.basename(path) if os.path.isabs(path) or path.split("/")[0] in ("..", "~") else path


class Freezer:
    def __init__(self, spec: Spec, step: Step, results: Path, store: Store) -> None:
        self.spec = spec
        self.step = step
        self.results = results
        self.store = store
        self._exclusions = Exclusions(spec, step, results)
        self._own = OwnFiles(spec, results)
        self.globs = Globs()
        self.stand_ins: Mapping[str, str] = {}  # see `Run`
        self._of_steps: dict[str, list[Entry]] = {}

    def entries(self, template: str, texts: Mapping[str, str], key: str = "inputs") -> list[Entry]:
        """What a pattern matches. The experiment's own files are frozen once a run, whoever asks again."""
        if template.startswith("!") and key == "inputs":
            return []
        is_of_step = template.startswith("@")
        root, pattern = self.spec.locate(template, self.results)
        try:
            literal = expand(pattern, texts)
        except KeyError as unset:
            raise self.spec.error(
                self.step, key, f"{shown(template)!r} uses ${unset.args[0]}, which is no parameter or var."
            ) from None

        if key == "inputs" and (url := url_in(literal)):
            return entries_from(self.spec.snapshot.remember(f"url {literal}", lambda: [self._look_up(url, literal)]))

        def freeze() -> list[Entry]:
            held = self._held if is_of_step and key == "inputs" else _NOTHING_HELD
            try:
                named = list(held.walk(literal, self._leaves_out))  # what is named outright is never left out
                if literal and os.path.exists(root / literal):
                    named = [*self._walk(f"{root / literal}", scratch_path(literal)), *named]
                if named:
                    return named
                escaped = expand(pattern, texts, glob.escape)
                paths, held_paths = self._matches(root, escaped, is_of_step), held.matches(escaped)
                if not ((paths or held_paths) and literal):
                    raise self.spec.error(self.step, key, f"{literal!r} matches nothing in {root}. Correct the path.")
                found = [entry for path in paths for entry in self.tree(f"{root / path}", scratch_path(path))]
                held_paths = [path for path in held_paths if not self._leaves_out(path)]
                return found + [entry for path in held_paths for entry in held.walk(path, self._leaves_out)]
            except (PermissionError, FileNotFoundError, NotADirectoryError) as error:
                raise self.spec.error(self.step, key, f"{error.filename} can't be read: {error.strerror}.") from None

        if not is_of_step:
            entries = self.spec.snapshot.remember(f"input {self.step.name} {literal}", freeze)
            return entries if all(type(entry) is Entry for entry in entries[:1]) else entries_from(entries)
        if literal not in self._of_steps:
            self._of_steps[literal] = freeze()
        return self._of_steps[literal]

    def combined(self, groups: Sequence[Sequence[Entry]], beside: Mapping[str, Entry]) -> list[Entry]:
        """The groups as one list, less what is already `beside` them. Two different things can't share a path."""
        by_path: dict[str, Entry] = {}
        for entries in groups:
            for entry in map(self._stand_in, entries) if self.stand_ins else entries:
                other = beside.get(entry.path) or by_path.setdefault(entry.path, entry)
                if other is not entry and entries_digest([other]) != entries_digest([entry]):
                    raise self._clash(entry.path)
        for path in by_path:
            while path := os.path.dirname(path):
                if (parent := by_path.get(path) or beside.get(path)) and parent.kind != FOLDER:
                    raise self._clash(path)
        return list(by_path.values())

    def tree(self, source: str, target: str) -> Iterator[Entry]:
        """A file or a folder, less what the step leaves out."""
        if not self._exclusions.covers(source, target):
            yield from self._walk(source, target)

    def kept(self, entries: Iterable[Entry], folder: str, target: str) -> list[Entry]:
        """Those of a task's intermediates, given below `target`, that the step doesn't leave out."""
        covers = self._exclusions.covers
        return [entry for entry in entries if not covers(folder + entry.path.removeprefix(target), entry.path)]

    @cached_property
    def _held(self) -> HeldTree:
        steps = [self.spec.steps[name] for name in self.step.reads]
        return HeldTree(Layout(self.results), [step.name for step in steps if step.intermediates or step.experiment])

    def _stand_in(self, entry: Entry) -> Entry:
        return next(self._walk(self.stand_ins[entry.target], entry.path)) if is_held(entry) else entry

    def _leaves_out(self, path: str) -> bool:
        return self._exclusions.covers(f"{self.results}/{path}", path)

    def _look_up(self, url: Url, text: str) -> Entry:
        if not url.file_name:
            raise self.spec.error(self.step, "inputs", f"{url.shown} names no file. Give each file's own URL.")
        try:
            version = version_of(url)
        except OSError as error:
            raise self.spec.error(self.step, "inputs", f"{url.shown} can't be read: {error}.") from None
        return Entry(url.file_name, URL, 0o644, version.size or 0, digest_of_url(url, version), target=text)

    def _walk(self, source: str, target: str, top: str = "", above: Sequence[os.stat_result] = ()) -> Iterator[Entry]:
        """Links that stay inside the input are kept. Others are followed, since they would break on a host."""
        found = os.lstat(source)
        if stat.S_ISLNK(found.st_mode):
            if top and link_stays_inside(source, top):
                yield Entry(target, LINK, target=os.readlink(source))
                return
            found, top = os.stat(source), ""
        if stat.S_ISREG(found.st_mode):
            pieces, digest = self.store.freeze(source, found)
            size = sum(piece.length for piece in pieces)
            yield Entry(target, FILE, found.st_mode & 0o777, size, digest, found.st_mtime_ns, pieces)
        elif not stat.S_ISDIR(found.st_mode):
            raise self.spec.error(self.step, "inputs", f"{source} is neither a file nor a folder. Leave it out.")
        elif any(os.path.samestat(found, each) for each in above):
            raise self.spec.error(self.step, "inputs", f"{source} is a link to a folder that holds it. Remove it.")
        else:
            if target != ".":
                yield Entry(target, FOLDER, found.st_mode & 0o777, modified=found.st_mtime_ns)
            names = os.listdir(source)
            for name in sorted(set(names) - self._own.among(source, names)):
                child, lands_at = f"{source}/{name}", os.path.normpath(f"{target}/{name}")
                is_roosts = self._own.is_results_folder(child) or is_provenance(child)
                if not (is_roosts or self._exclusions.covers(child, lands_at)):
                    yield from self._walk(child, lands_at, top or source, (*above, found))

    def _matches(self, root: Path, pattern: str, is_of_step: bool) -> list[str]:
        paths = sorted(without_provenance(self.globs.matches(root, pattern), root, pattern))
        if is_of_step:
            return paths
        own = self._own.prefixes
        return [path for path in paths if not f"{os.path.normpath(root / path)}/".startswith(own)]

    def _clash(self, path: str) -> Exception:
        return self.spec.error(self.step, "inputs", f"two different inputs would both be {path!r}. Rename one.")
