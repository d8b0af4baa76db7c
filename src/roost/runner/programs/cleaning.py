"""`roost clean` on a host: EXPERIMENT, then pairs of `scratch_dir` or `cache_dir` and a folder. Prints bytes freed."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from roost.common.folders import remove, size_of
from roost.runner.host.workspace import CACHE, KEPT, RUNNERS, SOFTWARE, expanded, remove_abandoned, user_folder
from roost.runner.software.installs import evict
from roost.runner.supply.cache import empty_cache


def clean_host(experiment: str, settings: Sequence[str]) -> int:
    freed = 0
    for key, setting in zip(settings[::2], settings[1::2]):
        if not os.path.isdir(expanded(setting)):
            continue
        if key == "cache_dir":
            freed += empty_cache(user_folder(setting, CACHE)) + evict(user_folder(setting, SOFTWARE), -1)
            continue
        remove_abandoned(user_folder(setting, RUNNERS))
        kept = f"{user_folder(setting, KEPT)}/{experiment}"
        if os.path.exists(kept):
            freed += size_of(kept)
            remove(kept)
    return freed


def main() -> None:
    print(clean_host(sys.argv[1], sys.argv[2:]))
