import os

import pytest
from hypothesis import HealthCheck, settings

from testpool.release import SUITES
from tests.lab import Lab, PoolLab

pytest_plugins = ["tests.pools"]

os.environ["XDG_CONFIG_HOME"] = os.devnull  # so that no test reads the developer's own roost/config.toml

# A busy machine is no reason to fail. CI tries the same examples each time; other runs look for new ones.
settings.register_profile("default", deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("ci", settings.get_profile("default"), derandomize=True, database=None)
settings.load_profile("default")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("roost")
    group.addoption(
        "--pool",
        action="store_true",
        help="also run the tests that need real servers, such as HTCondor (needs root; changes the machine)",
    )
    group.addoption("--on-demand", action="store_true", help="also run the long tests that CI leaves out")
    group.addoption(
        "--suite",
        choices=SUITES,
        default=SUITES[0],
        help="Debian suite that the pool's HTCondor comes from: trixie has 23.9, testing has 25.x",
    )


@pytest.fixture
def here(tmp_path):
    """roost on this machine."""
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture
def there(pool):
    """roost on the test pool, as an ordinary user."""
    with PoolLab(pool) as lab:
        yield lab


@pytest.fixture(params=["here", pytest.param("there", marks=pytest.mark.pool)])
def lab(request):
    """Each in turn, for what must be the same on both."""
    return request.getfixturevalue(request.param)
