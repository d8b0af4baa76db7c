"""Where each key is in a TOML text. tomllib keeps no positions, so messages find them here."""

import re
import tomllib

_Path = tuple[str | int, ...]  # a key, in parts

_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\]|\\.)*"|'[^']*\''''
_TOKEN = re.compile(rf"""\#[^\n]*|{_STRING}|[\[\]{{}},=\n]|[^\[\]{{}},=\s"'\#]+""", re.DOTALL)


def key_lines(text: str) -> dict[_Path, int]:
    """The first line of every key and list item in a valid TOML text."""
    return _Scanner(text).scan()


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens = (found[0] for found in _TOKEN.finditer(text) if found[0][0] != "#")
        self._lines: dict[_Path, int] = {}
        self._line = 1
        self._token = ""
        self._advance()

    def scan(self) -> dict[_Path, int]:
        table: _Path = ()
        lengths: dict[_Path, int] = {}  # of each [[list of tables]] so far
        while self._token:
            if self._token == "\n":
                self._advance()
            elif self._token == "[":
                self._advance()
                listed = self._token == "["
                if listed:
                    self._advance()
                table = ()
                *parents, last = self._key("]")
                for part in parents:
                    table += (part, lengths[*table, part] - 1) if (*table, part) in lengths else (part,)
                table += (last,)
                if listed:
                    self._advance()
                    lengths[table] = lengths.get(table, 0) + 1
                    table += (lengths[table] - 1,)
                self._note(table)
            else:
                self._value(table + self._key("="))
        return self._lines

    def _advance(self) -> None:
        self._line += self._token.count("\n")
        self._token = next(self._tokens, "")

    def _note(self, path: _Path) -> None:
        for length in range(1, len(path) + 1):
            self._lines.setdefault(path[:length], self._line)

    def _key(self, end: str) -> _Path:
        parts: list[str] = []
        while self._token not in (end, ""):
            if self._token[0] in "\"'":
                parts.append(tomllib.loads(f"key = {self._token}")["key"])
            else:
                parts += filter(None, self._token.split("."))
            self._advance()
        self._advance()
        return tuple(parts)

    def _value(self, path: _Path) -> None:
        self._note(path)
        closer = {"[": "]", "{": "}"}.get(self._token)
        if not closer:
            while self._token not in ("", ",", "]", "}", "\n"):
                self._advance()
            return
        self._advance()
        index = 0
        while self._token not in (closer, ""):
            if self._token in (",", "\n"):
                self._advance()
            else:
                self._value(path + ((index,) if closer == "]" else self._key("=")))
                index += 1
        self._advance()
