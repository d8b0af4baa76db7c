"""Recognising a shell stage so simple that bash would only start some programs, joined by pipes and to files."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from roost.runner.host.bash import find_program

_PLAIN = r"[A-Za-z0-9_@%+=:,./-]+"
_VARIABLE = r"\$[A-Za-z_]\w*(?!\w)|\$\{[A-Za-z_]\w*\}"
_PIECE = re.compile(rf"""({_PLAIN})|'([^']*)'|({_VARIABLE})|"((?:[^"$`\\]|{_VARIABLE})*)"|([ \t]+)""", re.ASCII)
# Only between words, where digits can't run into it.
_OPERATOR = re.compile(r"(2>&1|>&2|\|)(?:[ \t]+|\Z)|(<|2?>>?)[ \t]*")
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


_WRITE = os.O_WRONLY | os.O_CREAT
_OPENINGS = {
    "<": (0, os.O_RDONLY),
    ">": (1, _WRITE | os.O_TRUNC),
    ">>": (1, _WRITE | os.O_APPEND),
    "2>": (2, _WRITE | os.O_TRUNC),
    "2>>": (2, _WRITE | os.O_APPEND),
}
_COPIES = {"2>&1": (2, 1), ">&2": (1, 2)}


class Redirection(NamedTuple):
    descriptor: int
    mode: int  # flags to open the file with; without a file, the descriptor to copy
    file: Word | None


class Program(NamedTuple):
    name: str
    path: str
    words: list[Word]
    redirections: list[Redirection]


def expanded(words: list[Word], environment: Mapping[str, str]) -> list[str] | None:
    """None if these values need bash after all: one is unset, or would be split or globbed."""
    texts = []
    for word in words:
        whole = ""
        for kind, text in word:
            value = text if kind == _TEXT else environment.get(text)
            if value is None or (kind == _BARE and not _IS_PLAIN(value)):
                return None
            whole += value
        texts.append(whole)
    return texts


def direct_pipeline(command: str, environment: Mapping[str, str]) -> list[Program] | None:
    tokens = _tokens(command.strip(" \t\n"))
    if not tokens or any(
        kind != _TEXT and _BASH_VARIABLES.fullmatch(text) for _, word in tokens for kind, text in word
    ):
        return None
    members: list[list[tuple[str, Word]]] = [[]]
    for token in tokens:
        if token[0] == "|":
            members.append([])
        else:
            members[-1].append(token)
    programs = [program for member in members if (program := _program(member, environment))]
    return programs if len(programs) == len(members) else None


def _program(tokens: list[tuple[str, Word]], environment: Mapping[str, str]) -> Program | None:
    words = [word for operator, word in tokens if not operator]
    if not words or len(words[0]) != 1:
        return None
    kind, name = words[0][0]
    if kind != _TEXT or not _IS_PLAIN(name) or "=" in name or name[0] == "%" or name in _BASH_WORDS:
        return None
    path = name if "/" in name else find_program(name, environment.get("PATH", ""))
    if not path or f"BASH_FUNC_{name}%%" in environment:
        return None
    redirections = [
        Redirection(*_COPIES[operator], None) if operator in _COPIES else Redirection(*_OPENINGS[operator], word)
        for operator, word in tokens
        if operator
    ]
    return Program(name, path, words[1:], redirections)


def _tokens(command: str) -> list[tuple[str, Word]] | None:
    """Each is an operator, a word, or a redirection with its file."""
    tokens: list[tuple[str, Word]] = []
    position = 0
    while position < len(command):
        operator = _OPERATOR.match(command, position)
        position = operator.end() if operator else position
        if operator and operator[1]:
            tokens.append((operator[1], []))
            continue
        word, position = _word(command, position)
        if not word:
            return None
        tokens.append((operator[2] if operator else "", word))
    return tokens


def _word(command: str, position: int) -> tuple[Word | None, int]:
    """With the position after the space that ends it."""
    word: Word = []
    while position < len(command):
        piece = _PIECE.match(command, position)
        if not piece:
            return None, position
        position = piece.end()
        plain, single, bare, double, space = piece.groups()
        if space:
            break
        if bare:
            word.append((_BARE, bare.strip("${}")))
        elif double:
            word += [
                (_QUOTED, name.strip("${}")) if name else (_TEXT, text) for name, text in _QUOTED_PIECE.findall(double)
            ]
        else:
            word.append((_TEXT, plain or single or ""))
    return word, position
