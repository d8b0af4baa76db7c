"""Recognising a shell stage so simple that bash would only execute one program with some words."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

_PLAIN = r"[A-Za-z0-9_@%+=:,./-]+"
_VARIABLE = r"\$[A-Za-z_]\w*(?!\w)|\$\{[A-Za-z_]\w*\}"
_PIECE = re.compile(rf"""({_PLAIN})|'([^']*)'|({_VARIABLE})|"((?:[^"$`\\]|{_VARIABLE})*)"|([ \t]+)""", re.ASCII)
_QUOTED_PIECE = re.compile(rf"({_VARIABLE})|([^$]+)", re.ASCII)
_IS_PLAIN = re.compile(_PLAIN).fullmatch

_BASH_WORDS = frozenset(
    """. : alias bg bind break builtin caller case cd command compgen complete compopt continue coproc declare dirs
    disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help
    history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set
    shift shopt source suspend test then time times trap true type typeset ulimit umask unalias unset until wait
    while""".split()  # noqa: SIM905
)
# Bash gives these its own values, whatever the environment says.
_BASH_VARIABLES = re.compile(r"_|BASH\w*|EPOCH\w+|IFS|LINENO|OLDPWD|OPT(IND|ERR)|PPID|PS\d|S?RANDOM|SECONDS|SHLVL")

_TEXT, _QUOTED, _BARE = range(3)
Word = list[tuple[int, str]]


class DirectCommand:
    def __init__(self, program: str, path: str, words: list[Word]) -> None:
        self.program = program
        self.path = path
        self.words = words

    def arguments(self, environment: Mapping[str, str]) -> list[str] | None:
        """None if these values need bash after all: one is unset, or would be split or globbed."""
        arguments = [self.program]
        for word in self.words:
            argument = ""
            for kind, text in word:
                value = text if kind == _TEXT else environment.get(text)
                if value is None or (kind == _BARE and not _IS_PLAIN(value)):
                    return None
                argument += value
            arguments.append(argument)
        return arguments


def direct_command(command: str, environment: Mapping[str, str]) -> DirectCommand | None:
    words = _words(command.strip(" \t\n"))
    if not words or len(words[0]) != 1:
        return None
    kind, program = words[0][0]
    if kind != _TEXT or not _IS_PLAIN(program) or "=" in program or program[0] == "%" or program in _BASH_WORDS:
        return None
    if f"BASH_FUNC_{program}%%" in environment:
        return None
    if any(kind != _TEXT and _BASH_VARIABLES.fullmatch(text) for word in words for kind, text in word):
        return None
    path = program if "/" in program else find_program(program, environment.get("PATH", ""))
    return DirectCommand(program, path, words[1:]) if path else None


def find_program(name: str, search_path: str) -> str | None:
    """None too if a relative folder comes first, since its contents differ from task to task."""
    for folder in search_path.split(":"):
        if not folder.startswith("/"):
            return None
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    return None


def _words(command: str) -> list[Word] | None:
    words: list[Word] = [[]]
    position = 0
    while position < len(command):
        piece = _PIECE.match(command, position)
        if not piece:
            return None
        position = piece.end()
        plain, single, bare, double, space = piece.groups()
        if space:
            words.append([])
        elif bare:
            words[-1].append((_BARE, bare.strip("${}")))
        elif double:
            parts = _QUOTED_PIECE.findall(double)
            words[-1] += [(_QUOTED, name.strip("${}")) if name else (_TEXT, text) for name, text in parts]
        else:
            words[-1].append((_TEXT, plain or single or ""))
    return words
