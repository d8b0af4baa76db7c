"""What a run has read from the world, so that it sees the same all the way through."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Snapshot:
    """Remembers each read by key. The values are plain JSON: a pool run stores them for its stewards."""

    def __init__(self, reads: dict[str, Any] | None = None) -> None:
        self.reads = {} if reads is None else reads

    def remember(self, key: str, read: Callable[[], T]) -> T:
        if key not in self.reads:
            self.reads[key] = read()
        return cast(T, self.reads[key])
