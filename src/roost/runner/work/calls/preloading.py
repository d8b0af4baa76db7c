"""Importing libraries in the fork server, and refusing those that a fork wouldn't get as a fresh Python does."""

from __future__ import annotations

import gc
import os
import random
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from roost.runner.host import processes
from roost.runner.host.changes import Openings
from roost.runner.host.descriptors import open_files
from roost.runner.work.calls.exchange import Variables
from roost.runner.work.calls.recorder import Installed, module_paths

_HARMLESS_THREADS = (b"jemalloc_bg_thd\n",)  # Arrow's allocator, which is prepared for a fork
_LEAST_ENTROPY = 1 << 64  # NumPy seeds itself with 128 random bits

Reseeder = Callable[[], object]


class Unfit(Exception):
    """Its argument names the library. The server that imported it can't be used."""


def preload(libraries: dict[str, Variables], unfit: Collection[str], installed: Installed) -> list[Reseeder]:
    """Returns what a fork must call so that the random generators which these made don't repeat themselves."""
    with _silence(), _unseeded_generators() as generators, Openings(os.getcwd()) as openings:
        for name, settings in libraries.items():
            if name in sys.modules or any(each in unfit for each in _with_parents(name)):
                continue
            modules, traces = set(sys.modules), _traces()
            try:
                with _variables(settings):
                    import_module(name)
            except BaseException:
                raise Unfit(name) from None
            added = set(sys.modules) - modules
            has_foreign = any(each in unfit or not all(map(installed.has_file, module_paths(each))) for each in added)
            if has_foreign or openings.take() or _traces() != traces or _has_threads():
                raise Unfit(name)
    return [*(generator.seed for generator in generators.values()), *_numpy_reseeders(), *_torch_reseeders(libraries)]


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


def _traces() -> list[object]:
    """What an import must leave as it was, since forks would share it or lose it."""
    shared = [file for file in open_files(os.getpid()) if file.for_writing and not file.path.startswith("/dev/")]
    seed = random.getstate()[1][:-1]
    return [shared, seed, processes.children(os.getpid()), os.listdir(), os.listdir(os.environ.get("TMPDIR", "."))]


def _has_threads() -> bool:
    """Other than those, such as OpenBLAS's, that are stopped for a fork and started again on demand."""
    if len(os.listdir("/proc/self/task")) == 1:
        return False
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)
    others = [thread for thread in os.listdir("/proc/self/task") if int(thread) != os.getpid()]
    return any(processes.read_proc(f"self/task/{thread}/comm") not in (b"", *_HARMLESS_THREADS) for thread in others)


@contextmanager
def _silence() -> Iterator[None]:
    """What a library prints on import belongs in no task's log."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "wb") as nowhere:
        for stream in saved:
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


@contextmanager
def _variables(settings: Variables) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    _assign(settings)
    yield
    _assign(before)


def _assign(settings: Variables) -> None:
    for name, value in settings.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def _unseeded_generators() -> Iterator[dict[int, random.Random]]:
    """The `random.Random` objects that are made meanwhile, without a seed."""
    generators: dict[int, random.Random] = {}
    seed = random.Random.seed

    def noting_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed(self, a, version)
        if a is None:
            generators[id(self)] = self
        else:
            generators.pop(id(self), None)

    random.random()  # after its first draw, only a seed or hundreds more change the state that `_traces` looks at
    random.Random.seed = noting_seed  # type: ignore[method-assign]
    yield generators
    random.Random.seed = seed  # type: ignore[method-assign]


def _numpy_reseeders() -> list[Reseeder]:
    """For the generators made since the collector was last frozen."""
    module = sys.modules.get("numpy.random.bit_generator")
    if module is None:
        return []
    reseeders = []
    for each in gc.get_objects():
        if issubclass(type(each), module.BitGenerator):
            entropy = getattr(each._seed_seq, "entropy", None)
            if isinstance(entropy, int) and entropy >= _LEAST_ENTROPY:
                reseeders.append(each.__init__)
    return reseeders


def _torch_reseeders(libraries: Collection[str]) -> list[Reseeder]:
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    return [generator.seed] if generator is not None and "torch" in libraries else []
