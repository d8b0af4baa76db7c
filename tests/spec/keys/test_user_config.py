"""The user's roost/config.toml."""

import pytest

from roost.errors import RoostError
from roost.spec.load import load_dict
from roost.spec.snapshot import Snapshot

STEPS = {"a": {"run": "true"}, "b": {"run": "true", "max_runners": 3, "condor": {"+project": "3"}}}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "roost").mkdir()
    return tmp_path / "roost/config.toml"


def test_it_lies_beneath_the_files_defaults_and_the_steps_keys(config, tmp_path):
    config.write_text('[defaults]\nmax_runners = 1\ncondor = { accounting_group = "g", priority = 1, "+Project" = 1 }')
    steps = load_dict({"defaults": {"condor": {"priority": 2}}, "steps": STEPS}, tmp_path, {}, Snapshot()).steps
    assert (steps["a"].max_runners, steps["b"].max_runners) == (1, 3)
    assert steps["a"].condor == {"accounting_group": "g", "priority": "2", "+Project": "1"}
    assert steps["b"].condor == {"accounting_group": "g", "priority": "2", "+project": "3"}


def test_a_run_keeps_the_one_that_it_started_with(config, tmp_path):
    snapshot = Snapshot()
    for limit in (1, 2):
        config.write_text(f"defaults.max_runners = {limit}")
        assert load_dict({"steps": STEPS}, tmp_path, {}, snapshot).steps["a"].max_runners == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[defaults]\nenv.MODE = 'fast'", ":2: defaults.env: this could change a result"),
        ("[defaults]\ncondor.container_image = 'x.sif'", ":2: defaults.condor.container_image: this could change"),
        ("[defaults]\ncondor.request_cpus = 2", "Use the step's cpus"),
        ("[defaults]\ncache_dir = 'cache'", "Give a full path"),
        ("[defaults]\nmax_runner = 2", "max_runners"),
        ("max_runners = 2", "under [defaults]"),
        ("[defaults", ":1: this is not valid TOML"),
    ],
)
def test_a_fault_in_it_is_named(config, tmp_path, text, message):
    config.write_text(text)
    with pytest.raises(RoostError) as caught:
        load_dict({"steps": STEPS}, tmp_path, {}, Snapshot())
    assert str(caught.value).startswith(str(config)) and message in str(caught.value)


def test_changing_it_reruns_nothing(config, here):
    here.experiment("[steps.a]\nrun = '@TALLY@'")
    here.go()
    config.write_text(f"[defaults]\nscratch_dir = '{here.scratch.parent}'\ncondor.accounting_group = 'g'")
    here.go()
    assert here.tally() == ["x"]
