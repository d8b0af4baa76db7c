"""Keeping `pass_env` values out of logs and messages."""

from __future__ import annotations

import os
from collections.abc import Iterable

_SHORTEST = 6  # hiding every "1" or "true" would only ruin the logs


class Redactor:
    def __init__(self, values: Iterable[str]) -> None:
        self.secrets = sorted((os.fsencode(text) for text in values if len(text) >= _SHORTEST), key=len, reverse=True)

    def data(self, data: bytes) -> bytes:
        for secret in self.secrets:
            data = data.replace(secret, b"[pass_env]")
        return data

    def text(self, text: str | bytes) -> str:
        return self.data(text if isinstance(text, bytes) else text.encode(errors="replace")).decode(errors="replace")
