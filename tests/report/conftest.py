import pytest

from roost.report import write_report
from tests.report.made_up import MadeUp, Page


@pytest.fixture
def made_up(tmp_path):
    return MadeUp(tmp_path)


@pytest.fixture
def report(made_up, tmp_path):
    return lambda: Page(write_report(made_up.layout, tmp_path / "report.html").read_text())
