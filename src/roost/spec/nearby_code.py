"""Finding the user's modules that a piece of Python may load, so that a run can keep them as they are."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from roost.common.frozen_code import ENCODING

_MOST_BYTES = 16 << 20
_OF_INSTALLED_CODE = ("pyvenv.cfg", "conda-meta", ".dist-info")
_LOOKS_UPWARDS = re.compile(r"""\.\.["'/]|\.parent|\bdirname\b|\bpardir\b""")


def nearby_code(text: str, folders: Iterable[str]) -> dict[str, str]:
    """The sources of the modules that the text names, however indirectly, in these folders and those that it names.

    Any word counts as a name, so this also finds what is loaded through `sys.path` or `import_module`.
    """
    folders = [os.path.abspath(folder) for folder in folders]
    search = _Search()
    search.read(text)
    for folder in (*folders, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))):
        search.enter(os.path.abspath(folder))
    search.finish()
    if any(map(_LOOKS_UPWARDS.search, (text, *search.sources.values()))):
        for folder in folders:
            search.enter(os.path.dirname(folder))
        search.finish()
    return search.sources


class _Search:
    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self._size = 0
        self._words = {"__init__"}
        self._entered: set[str] = set()
        self._unnamed: dict[str, list[str]] = {}  # modules and folders, by the word that would name them
        self._due: list[str] = []

    def read(self, text: str) -> None:
        for word in set(re.findall(r"\w+", text)).union(re.findall(r"[\w-]+", text)) - self._words:
            self._words.add(word)
            self._due += self._unnamed.pop(word, ())

    def enter(self, folder: str) -> None:
        real = os.path.realpath(folder)
        if real in self._entered:
            return
        self._entered.add(real)
        with suppress(OSError):
            entries = list(os.scandir(folder))
            if any(entry.name.endswith(_OF_INSTALLED_CODE) for entry in entries):
                return
            for entry in entries:
                if entry.name.endswith(".py") or entry.is_dir():
                    word = entry.name.removesuffix(".py")
                    paths = self._due if word in self._words else self._unnamed.setdefault(word, [])
                    paths.append(entry.path)

    def finish(self) -> None:
        while self._due and self._size < _MOST_BYTES:
            path = self._due.pop()
            if os.path.isdir(path):
                self.enter(path)
            elif os.path.isfile(path) and os.access(path, os.R_OK):
                with open(path, encoding=ENCODING, newline="") as file:
                    self.sources[path] = file.read()
                self._size += len(self.sources[path])
                self.read(self.sources[path])
