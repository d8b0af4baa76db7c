"""A journal sheds its past, and nothing else."""

from contextlib import closing

import roost
from roost.store.journal import Journal, Reader, replay
from roost.store.ledger import Ledger

TASKS = 6000


def test_reruns_do_not_make_a_journal_grow_or_forget(tmp_path):
    (tmp_path / "m.py").write_text("def f(i, scale): return i * scale")

    def experiment(last):
        step = {"sweep": {"i": range(1, last + 1)}, "run": {"call": "m.py:f", "reuse": True}}
        return roost.Experiment({"vars": {"scale": 1}, "steps": {"a": step}}, folder=tmp_path)

    path = tmp_path / "experiment.results/.roost/steps/a/journal"
    experiment(TASKS + 5).run()
    first, reader = path.stat().st_size, Reader(path)
    for scale in range(2, 9):
        experiment(TASKS).run(set={"scale": scale})
        assert reader.catch_up().results == replay(path).results
        assert path.stat().st_size < 4 * first
    assert path.read_bytes().count(b'"is":"plan"') < 3
    table = (tmp_path / "experiment.results/a/results.csv").read_text()
    assert table.split()[1:] == [f"{i},{i * 8}" for i in range(1, TASKS + 1)]
    assert experiment(TASKS + 5).check()[0].to_run == 0, "the first results are kept, those of points that left too"
    assert experiment(TASKS + 5).check(set={"scale": 8})[0].reasons == {"vars changed": 5}


def test_a_compacted_journal_replays_to_the_same_state(here, monkeypatch):
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2, 3]
        run = 'echo "log $i" >&2; [ $i != 2 ]; echo $i | tee out'
        columns = ["n"]
        outputs = ["out"]
        allow_failures = 1
        rounds = { shell = "echo i; echo 4", max = 2 }
    """)
    here.go()
    tree, path = here.tree(), here.results / ".roost/steps/a/journal"
    monkeypatch.setattr(Ledger, "is_mostly_past", lambda self: True)
    with closing(Journal(path)) as journal:
        journal.start("next")
    assert b'"is":"assign"' not in path.read_bytes()
    assert {**vars(replay(path)), "weight": 0} == {**vars(journal.ledger), "weight": 0}
    here.go()
    assert here.status("a")["reused"] == 3 and here.tree() == tree
    assert "log 3" in here.roost("logs", "exp.toml", "a", "i=3").stdout
