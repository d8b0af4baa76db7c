"""Saying what a long job is doing."""

import sys


def tell(news: str, passing: bool = False) -> None:
    """`passing` news is only for a terminal, where the next replaces it."""
    if sys.stderr.isatty():
        print(f"\x1b[Ksoftware: {news}", end="\r" if passing else "\n", file=sys.stderr, flush=True)
    elif not passing:
        print(f"software: {news}", file=sys.stderr, flush=True)
