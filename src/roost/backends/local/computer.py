"""This machine's cores, memory and GPUs, which all the steps of a run share."""

import os
import threading
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from roost.backends.local.nursery import Nursery


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Share(NamedTuple):
    cores: int
    memory: int
    gpus: list[str]


class Need(NamedTuple):
    """Of one task. One that asks for more cores or memory than there is gets the whole machine."""

    cores: int
    memory: int
    gpus: int


class Computer:
    def __init__(self, cores: int, nursery: Nursery) -> None:
        self.nursery = nursery
        self.cores = self._free_cores = cores
        self.memory = self._free_memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        self._busy_gpus: set[str] = set()
        self._waiting: set[int] = set()  # pipes to write to when something is given back
        self._lock = threading.Lock()

    @cached_property
    def gpus(self) -> list[str]:
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            return [gpu for gpu in visible.split(",") if gpu]
        import subprocess

        with suppress(OSError):
            listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
            return [str(number) for number in range(listing.count("GPU "))]
        return []

    def slots_for(self, need: Need) -> int:
        """With nothing else running."""
        return self._fitting(need, Share(self.cores, self.memory, self.gpus if need.gpus else []))

    def take(self, need: Need, most: int, ringer: int) -> tuple[int, Share] | None:
        """So many slots, and their share. If none is free, `ringer` is rung when that may have changed."""
        with self._lock:
            gpus = [gpu for gpu in self.gpus if gpu not in self._busy_gpus] if need.gpus else []
            slots = min(most, self._fitting(need, Share(self._free_cores, self._free_memory, gpus)))
            if slots < 1:
                self._waiting.add(ringer)
                return None
            cores, memory = min(slots * need.cores, self.cores), min(slots * need.memory, self.memory)
            self._free_cores -= cores
            self._free_memory -= memory
            self._busy_gpus.update(gpus[: slots * need.gpus])
        return slots, Share(cores, memory, gpus[: slots * need.gpus])

    def give_back(self, share: Share) -> None:
        with self._lock:
            self._free_cores += share.cores
            self._free_memory += share.memory
            self._busy_gpus.difference_update(share.gpus)
            for ringer in self._waiting:
                with suppress(BlockingIOError):
                    os.write(ringer, b"!")

    def stop_waiting(self, ringer: int) -> None:
        with self._lock:
            self._waiting.discard(ringer)

    def others_wait(self, ringer: int) -> bool:
        return len(self._waiting) > (ringer in self._waiting)

    def _fitting(self, need: Need, free: Share) -> int:
        fits = [free.cores // min(need.cores, self.cores), *([len(free.gpus) // need.gpus] if need.gpus else [])]
        return min(fits + ([free.memory // min(need.memory, self.memory)] if need.memory else []))
