import pytest

from testpool.release import SUITES


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("roost")
    group.addoption(
        "--pool",
        action="store_true",
        help="also run tests/pool, on a real HTCondor pool (needs root; installs packages and adds users)",
    )
    group.addoption(
        "--suite",
        choices=SUITES,
        default=SUITES[0],
        help="Debian suite that the pool's HTCondor comes from: trixie has 23.9, testing has 25.x",
    )
