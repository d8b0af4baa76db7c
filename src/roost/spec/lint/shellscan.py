"""A rough reading of a bash script, good enough for warnings. Nothing that runs depends on it."""

import re
from typing import NamedTuple

from roost.spec.source import Key

Finding = tuple[Key, str]  # a warning, and the key that it is about

EXPANSION = "\0"  # stands in a word's text for whatever a $ or a backquote would give

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^]]*\])?\+?=")
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{[#!]?([A-Za-z_]\w*)(?:\[[^]]*\])?(:?[-=+?])?|\{)", re.ASCII)
_HEREDOC = re.compile(r"""<<-?[ \t]*(['"\\]?)([\w.-]+)['"]?""")
_OPERATOR = re.compile(r"(?P<blank>[ \t]+|\\\n|#.*)|(?P<redirect>[0-9]*(?:<<<|[<>](?!\()[>&|]?)|&>>?)|[<>]?\(|[;&|)\n]")
_KEYWORDS = frozenset(["if", "then", "elif", "else", "while", "until", "do", "time", "!", "{"])
_DECLARERS = frozenset(["export", "local", "declare", "typeset", "readonly", "let"])
_SETTERS = _DECLARERS | {"read", "readarray", "mapfile", "getopts"}


class Word(NamedTuple):
    text: str  # without its quotes
    unquoted: list[str]  # the variables in it that bash would split at spaces
    redirect: str  # the operator before it, if any


class Script:
    def __init__(self, text: str) -> None:
        self.commands: list[list[Word]] = []  # without leading keywords and assignments
        self.used: list[str] = []
        self.optional: set[str] = set()  # used with a fallback, as in ${name:-0}
        self.assigned: set[str] = set()
        self.substituted: list[str] = []  # the programs inside <(...)
        self.has_false_space = False  # outside quotes, such as the non-breaking space of a web page
        self._text = text
        self._at = 0
        self._heredocs: list[tuple[bool, str]] = []
        self._read_commands("")

    def _read_commands(self, closer: str) -> None:
        words: list[Word] = []
        redirect = ""
        while self._at < len(self._text):
            if closer and self._text[self._at] == closer:
                self._at += 1
                break
            if self._text.startswith("((", self._at):
                self._read_arithmetic()
            elif heredoc := _HEREDOC.match(self._text, self._at):
                self._at = heredoc.end()
                self._heredocs.append((not heredoc[1], heredoc[2]))
            elif operator := _OPERATOR.match(self._text, self._at):
                self._at = operator.end()
                if operator["redirect"]:
                    redirect = operator[0].lstrip("0123456789")
                elif not operator["blank"] and not _inside_test(words):
                    self._finish(words)
                    words = []
                    if operator[0] == "\n":
                        self._read_heredocs()
                    elif operator[0].endswith("("):
                        first = len(self.commands)
                        self._read_commands(")")
                        if operator[0] == "<(":
                            self.substituted += [command[0].text for command in self.commands[first:]]
            else:
                words.append(self._read_word(closer, redirect))
                redirect = ""
        self._finish(words)

    def _finish(self, words: list[Word]) -> None:
        while words and ((found := _ASSIGNMENT.match(words[0].text)) or words[0].text in _KEYWORDS):
            if found:
                self.assigned.add(found[1])
            words = words[1:]
        if not words:
            return
        command, *arguments = (word.text for word in words)
        if command in _SETTERS:
            self.assigned.update(re.split(r"\W", argument)[0] for argument in arguments)
        elif command in ("for", "select") or (command == "printf" and arguments[:1] == ["-v"]):
            self.assigned.update(arguments[:2])
        if command in _DECLARERS or command in ("[[", "case", "for", "eval"):  # no splitting, or on purpose
            words = [word._replace(unquoted=[]) for word in words]
        self.commands.append(words)

    def _read_word(self, closer: str, redirect: str) -> Word:
        text = ""
        unquoted: list[str] = []
        while (character := self._text[self._at : self._at + 1]) not in f" \t\n;&|<>(){closer}":
            if character == "'" or self._text.startswith("$'", self._at):
                quoted = self._take(r"'[^']*'?|\$'(?:[^'\\]|\\.)*'?")
                text += quoted.removeprefix("$").strip("'")
            elif character == '"':
                self._at += 1
                text += self._read_quoted('"')
            else:
                if character.isspace() and not character.isascii():
                    self.has_false_space = True
                text += self._read_piece(unquoted)
        return Word(text, [] if redirect == "<<<" else unquoted, redirect)

    def _read_quoted(self, closer: str, end: int | None = None) -> str:
        text = ""
        while self._at < (len(self._text) if end is None else end):
            if self._text[self._at] == closer:
                self._at += 1
                break
            text += self._read_piece([])
        return text

    def _read_piece(self, names: list[str]) -> str:
        """One character, one escape or one expansion. A plain variable is added to `names`."""
        if self._text.startswith("$((", self._at):
            self._at += 1
            self._read_arithmetic()
        elif self._text.startswith(("$(", "`"), self._at):
            self._read_commands("`" if self._take(r"\$\(|`") == "`" else ")")
        elif found := _VARIABLE.match(self._text, self._at):
            self._at = found.end()
            if name := found[1] or found[2]:
                self.used.append(name)
                if found[3] and "?" not in found[3]:
                    self.optional.add(name)
                if not found[0].startswith("${#"):  # a length has no blanks
                    names.append(name)
            if not found[1]:
                self._read_quoted("}")
        else:
            piece = self._take(r"\\.|\$[$@*#?!0-9-]|.")
            return EXPANSION if len(piece) == 2 and piece[0] == "$" else piece[-1]
        return EXPANSION

    def _read_arithmetic(self) -> None:
        start, depth = self._at, 0
        while self._at < len(self._text):
            depth += {"(": 1, ")": -1}.get(self._read_piece([]), 0)
            if not depth:
                break
        self.assigned.update(re.findall(r"(\w+)\s*=(?!=)", self._text[start : self._at]))

    def _read_heredocs(self) -> None:
        heredocs, self._heredocs = self._heredocs, []
        for expands, marker in heredocs:
            last = re.compile(rf"^\s*{re.escape(marker)}$|\Z", re.MULTILINE).search(self._text, self._at)
            assert last
            if expands:
                self._read_quoted("", last.start())
            self._at = max(self._at, last.end())

    def _take(self, pattern: str) -> str:
        found = re.compile(pattern, re.DOTALL).match(self._text, self._at)
        assert found
        self._at = found.end()
        return found[0]


class Command(NamedTuple):
    """A stage's `shell` or `on_error`."""

    key: Key
    script: Script


def _inside_test(words: list[Word]) -> bool:
    """Between [[ and ]], && and brackets don't end the command."""
    texts = [word.text for word in words]
    return "[[" in texts and "]]" not in texts
