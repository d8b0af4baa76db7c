"""Which steps of a stream go first, both where tasks are handed out and where they are started."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping


def giving_way(upstream: Mapping[str, Iterable[str]], hurried: Container[str]) -> set[str]:
    """Of the steps that want a core, each given with those whose rows stream to it.

    An earlier step gives way, so that files are read soon after they are made. But its last tasks are `hurried`, or
    their samples would go through the whole stream while most cores stood idle.
    """
    pairs = [(earlier, later) for later, names in upstream.items() for earlier in names if earlier in upstream]
    return {later if earlier in hurried else earlier for earlier, later in pairs}
