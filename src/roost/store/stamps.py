"""When what `stat` says of a file can stand for its contents."""

import os
import time
from contextlib import suppress

from roost.common.copying import may_have_writers
from roost.common.folders import COARSEST_TICK

_FINE_TICK = 0.02  # seconds, of the kernel's clock, twice over


def stamp_of(found: os.stat_result) -> list[int]:
    return [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]


def is_settled(found: os.stat_result) -> bool:
    """A file that changed more lately could change again without its times showing it."""
    return found.st_ctime < time.time() - COARSEST_TICK


def settle(file: int, found: os.stat_result) -> None:
    """Once this returns, any change to the file's contents changes the stamp that was `found`."""
    if not is_settled(found):
        time.sleep(_FINE_TICK if found.st_ctime_ns % 10**9 else COARSEST_TICK)
    if may_have_writers(file):
        with suppress(OSError):
            os.lseek(file, 0, os.SEEK_DATA)  # this waits for a write under way, which set the times as it began
        with suppress(OSError):
            os.fdatasync(file)  # a write through a memory map sets the times only if its page was clean
