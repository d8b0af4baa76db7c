"""Warnings about files that a task uses, and that `inputs` doesn't bring."""

import fnmatch
import glob
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from roost.common import urls
from roost.common.values import expand, names_used
from roost.spec.lint.shellscan import EXPANSION, Command, Finding, Word
from roost.spec.literals import shown
from roost.spec.model import Spec, Step
from roost.spec.points.parameters import fixed_seed_names

_SCRIPT_ENDINGS = (".py", ".sh", ".bash", ".R", ".r", ".jl", ".m", ".pl", ".rb", ".js", ".lua", ".awk", ".C", ".jar")
# After one of these, there is no telling which files are at hand.
_FILE_MAKERS = frozenset(["cd", "pushd", "make", "cmake", "ninja", "cargo", "tar", "unzip", "git", "rsync", "cp", "ln"])
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/", "/lib/", "/lib64/", "/opt/", "/cvmfs/")


def missing_inputs(spec: Spec, step: Step, commands: Sequence[Command]) -> Iterator[Finding]:
    patterns = [
        _landed(path) for path in (*step.inputs, *step.outputs, *step.intermediates) if not path.startswith("!")
    ]
    plain = {*patterns, *step.parents}
    patterns = list(filter(glob.has_magic, patterns))
    mentioned: set[str] = set()
    for key, script in commands:
        for command in script.commands:
            for index, word in enumerate(command):
                path = posixpath.normpath(word.text)
                # A file that an earlier command names may have been made by it.
                if path not in mentioned and _is_needed(word, index) and os.path.isfile(spec.folder / path):
                    parts = path.split("/")
                    folders = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
                    is_named = not plain.isdisjoint([".", *folders])
                    if not (is_named or any(fnmatch.filter(folders, pattern) for pattern in patterns)):
                        yield key, f"the task's folder won't have {path}. Add {shown(path)} to inputs."
                mentioned.add(path)
            if command[0].text in _FILE_MAKERS:
                return


def hidden_inputs(spec: Spec, step: Step) -> Iterator[Finding]:
    """An empty list is a plain way to do without the defaults."""
    defaults = spec.source.data.get("defaults", {}).get("inputs", [])
    if defaults and spec.source.data["steps"][step.name].get("inputs"):
        own = {posixpath.normpath(path) for path in step.inputs}
        paths = [defaults] if isinstance(defaults, str) else defaults
        paths = [path for path in paths if path not in own]
        hidden = [path for path in paths if not any(_holds(pattern, posixpath.normpath(path)) for pattern in own)]
        if lacking := ", ".join(shown(urls.shown(path)) for path in hidden if not path.startswith("!")):
            yield "inputs", f"this replaces defaults.inputs, so tasks won't have {lacking}. List here all they need."


def _holds(pattern: str, path: str) -> bool:
    return pattern in (".", path) or path.startswith(f"{pattern}/") or fnmatch.fnmatchcase(path, pattern)


def _is_needed(word: Word, index: int) -> bool:
    if word.text.startswith("/") or EXPANSION in word.text or ">" in word.redirect:
        return False
    return word.redirect == "<" or word.text.endswith(_SCRIPT_ENDINGS) or (index == 0 and "/" in word.text)


def _landed(path: str) -> str:
    """A pattern for where an input lies in the task's folder."""
    if url := urls.url_in(path):
        path = url.file_name
    pattern = posixpath.normpath(expand(path.removeprefix("@"), defaultdict(lambda: "*"))).replace("**/", "*")
    return posixpath.basename(pattern) if pattern.startswith(("/", "../", "~")) else pattern


def absolute_paths(commands: Sequence[Command]) -> Iterator[Finding]:
    for key, script in commands:
        for command in script.commands:
            words = [word for word in command if ">" not in word.redirect]
            program = command[0].text
            if program in ("roost-cp", "tee", "rm", "touch", "mkdir", "source", ".", "test", "[", "[[", "echo"):
                continue
            for index, word in enumerate(words[:-1] if program in ("cp", "mv", "rsync") else words):
                path = re.sub(r"^[\w-]+=", "", word.text)
                written = re.fullmatch(r"-o|--out\S*", words[index - 1].text) or word.text.startswith("--out")
                if not written and _is_outside_file(path.replace(EXPANSION, "*")):
                    yield key, _unseen(path.replace(EXPANSION, "..."), "it")


def absolute_values(spec: Spec, step: Step, samples: Mapping[str, list[str]]) -> Iterator[Finding]:
    tracked = {*fixed_seed_names(step), *(name for path in step.inputs for name in names_used(path))}
    used = {name for stage in step.stages for name in names_used(stage.shell or "")}
    firsts = {name: value for name, value in spec.vars_of(step).items() if name in used}
    for name, value in (firsts | {name: values[0] for name, values in samples.items()}).items():
        path = value[1:]
        if name not in tracked and _is_outside_file(path) and path not in step.inputs and os.path.isfile(path):
            yield "inputs", _unseen(f"{path} (the value of {name})", f'"${name}"')


def _is_outside_file(pattern: str) -> bool:
    """Whether this is an absolute path to one of the user's own files, here or perhaps on the hosts."""
    if not re.match(r"~?/[^/*]+/", pattern) and not pattern.startswith("~/"):
        return False
    if pattern.startswith(_SYSTEM) or re.search(r"/s?bin/[^/]+$", pattern):
        return False
    if re.fullmatch(r"(?!/tmp/)~?(/[\w.*+-]+)+\.[A-Za-z]\w*", pattern):
        return True
    return os.path.isfile(next(glob.iglob(os.path.expanduser(pattern)), ""))


def _unseen(path: str, entry: str) -> str:
    return f"roost can't see changes to {path}, and hosts may lack it. List {entry} in inputs, and use its last part."
