"""The `pool` fixture: 3 hosts of 2 cores, or whatever `@pytest.mark.site(**keywords of Pool)` asks for."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from testpool import Pool, Site


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "site(**settings): run on a pool with these testpool.Pool settings")
    config.addinivalue_line("markers", "pool: needs the test pool (set on every test that asks for it)")
    config.addinivalue_line("markers", "newest: CI runs it on the newest HTCondor too")
    config.addinivalue_line("markers", "on_demand: too long for CI, so it runs only with --on-demand")
    config.addinivalue_line("markers", "system: needs root and Debian packages, so it runs only with --pool")


def pytest_itemcollected(item: pytest.Item) -> None:
    if "pool" in getattr(item, "fixturenames", ()):
        item.add_marker("pool")


def settings(item: pytest.Item) -> dict[str, Any]:
    chosen = {"suite": item.config.getoption("suite")}
    for marker in reversed(list(item.iter_markers("site"))):  # a test's own marker beats its module's
        chosen |= marker.kwargs
    return chosen


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("on_demand"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("on_demand")])
        items[:] = [item for item in items if not item.get_closest_marker("on_demand")]
    ours = [item for item in items if item.get_closest_marker("pool")]
    system = [] if config.getoption("pool") else [item for item in items if item.get_closest_marker("system")]
    left_out = {*ours, *system}
    items[:] = [item for item in items if item not in left_out]
    if not config.getoption("pool"):
        config.hook.pytest_deselected(items=ours + system)
        return
    # Last, so that the pool is held no longer than needed, and grouped, so that each kind starts once.
    sites = [Site(**settings(item)) for item in ours]
    items += sorted(ours, key=lambda item: sites.index(Site(**settings(item))))
    for item in ours:
        # Installing the pool, or waiting for someone else's to end, is not the test's time.
        limit = item.get_closest_marker("timeout") or pytest.mark.timeout.mark
        item.add_marker(pytest.mark.timeout(*limit.args, **limit.kwargs | {"func_only": True}), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    arguments = getattr(item, "funcargs", {})
    pool = arguments.get("pool") or getattr(arguments.get("lab"), "pool", None)
    if pool and report.failed and report.when == "call":
        report.sections.append(("the pool", pool.diagnosis()))
    return report


class Pools:
    """Keeps the last pool running for the next test that wants the same."""

    def __init__(self) -> None:
        self.running: Pool | None = None
        self.cleanup = ExitStack()

    def fresh(self, wanted: Pool) -> Pool:
        # Forgotten first: if this fails, the next test starts from nothing.
        last, self.running = self.running, None
        if last and last.site == wanted.site:
            last.reset()
            self.running = last
        else:
            self.cleanup.close()
            self.running = self.cleanup.enter_context(wanted)
        return self.running


@pytest.fixture(scope="session")
def pools() -> Iterator[Pools]:
    pools = Pools()
    with pools.cleanup:
        yield pools


@pytest.fixture
def pool(request: pytest.FixtureRequest, pools: Pools) -> Pool:
    """A pool with every host up, an empty queue and empty disks, whatever the last test did to it."""
    capture = request.config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled():  # so that "waiting for the pool" is seen while it is true
        return pools.fresh(Pool(**settings(request.node)))
