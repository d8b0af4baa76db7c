"""Whatever bytes a journal or a mailbox holds, reading them raises no surprise and writes nothing astray."""

import contextlib
import copy
import json
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import roost
from roost.common.manifest import Entry
from roost.common.resources import Resources
from roost.common.values import point_of, python_of
from roost.protocol.envelope import Damaged, seal
from roost.protocol.reports import Report, StepReport
from roost.steward.mail.intake import Intake
from roost.steward.mail.validate import read_report
from roost.store.journal import Journal, line_of, replay
from roost.store.layout import Layout
from roost.store.outputs import folder_name
from roost.store.tables import table_of

relaxed = settings(max_examples=300)
anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from(["n=i", "n=f1e", "n=j{"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


def entry(*fields, **more):
    return list(Entry(*fields, pieces=[], **more))


ROW = [1, 0, 0, 0, "n=i1", 0, 0, {"parcel": [entry("outputs/f", "file", 0o644, 4)]}]
PART = StepReport("a", running=[[1, 0.5]], rows=[ROW], pieces=[[1, 0, 0, 4]])
REPORT = json.loads(json.dumps(Report("s", "1.0", "h", Resources(1, 0, 1), 0.0, 0.0, [PART])))


def row_of(message):
    return message[Report._fields.index("steps")][0][StepReport._fields.index("rows")][0]


@contextlib.contextmanager
def step_with_an_attempt(folder):
    shutil.rmtree(folder / "results", ignore_errors=True)
    layout = Layout(folder / "results").step("a")
    layout.staging.mkdir(parents=True)
    layout.results.mkdir()
    with contextlib.closing(Journal(layout.journal)) as journal:
        plan = {"names": ["i"], "labels": ["i"], "points": ["i=i1"], "signatures": "x", "round_starts": [0]}
        journal.commit({"is": "plan", "epoch": 0, "digest": "x", "definition": {}, **plan})
        journal.commit({"is": "assign", "plan": [0, 1], "runner": "r", "first": 1, "tasks": [0]})
        yield layout, journal


def take_in(folder, message):
    """Returns the task's result, if the message gave it one."""
    with step_with_an_attempt(folder) as (layout, journal), contextlib.suppress(Damaged):
        report, bodies = read_report(seal(message, b"data"))
        for part, body in zip(report.steps, bodies, strict=True):
            rows = Intake(layout, journal, None).rows_of("r", part, body)
            journal.commit({"is": "results", "runner": "r", "host": report.host, "skew": 0, "rows": rows})
        for row in table_of(journal.ledger, list(journal.ledger.outcomes()), details=True).rows:
            list(map(python_of, row.values()))
        return journal.ledger.result(0)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@relaxed
@given(st.data())
def test_a_message_with_any_field_altered_is_refused_or_harmless(tmp_path, data):
    message = copy.deepcopy(REPORT)
    found = list(places(message))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = data.draw(anything)
    result = take_in(tmp_path, message)
    if result and result.get("outputs") == [["f", 4]]:
        assert (tmp_path / "results/a/i=1/f").read_bytes() == b"data"
    assert os.listdir(tmp_path) == ["results"]


@pytest.mark.parametrize("columns", ["n=i", "n=f1e", "n=j{", "n=x1", "n", "_host=s", "n=i" + "1" * 5000])
def test_columns_that_could_not_be_read_back_are_refused(tmp_path, columns):
    message = copy.deepcopy(REPORT)
    row_of(message)[4] = columns
    assert take_in(tmp_path, message) is None


@relaxed
@given(st.data())
def test_any_damage_to_a_message_is_noticed(data):
    whole = seal(REPORT, b"data")
    at = data.draw(st.integers(0, len(whole) - 1))
    damaged = whole[:at] + data.draw(st.binary(max_size=3)) + whole[at + data.draw(st.integers(0, len(whole))) :]
    if damaged != whole:
        with pytest.raises(Damaged):
            read_report(damaged)


@pytest.mark.parametrize(
    "entries",
    [
        [entry("outputs/../../x", "file", 0o644, 4)],
        [entry("/tmp/x", "file", 0o644, 4)],
        [entry("x", "file", 0o644, 4)],
        [entry("outputs/f", "file", 0o644, 5)],
        [entry("outputs/l/x", "file", 0o644, 4), entry("outputs/l", "link", target="../../../../../..")],
        [entry("outputs/f", "file", 0o644, 4), entry("outputs/l", "link", target="/etc/passwd")],
        [
            entry("outputs/f", "file", 0o644, 4),
            entry("outputs/l", "link", target="../../../../../../.."),
            entry("outputs/l/x", "link", target="f"),
        ],
        [entry("outputs/f", "file", 0o644, 4), entry("outputs", "link", target="..")],
    ],
)
def test_a_host_cannot_write_outside_its_tasks_folder(tmp_path, entries):
    message = copy.deepcopy(REPORT)
    row_of(message)[7]["parcel"] = entries
    assert take_in(tmp_path, message).error
    assert os.listdir(tmp_path) == ["results"] and os.listdir(tmp_path / "results/a") == []
    assert sorted(os.listdir(tmp_path / "results")) == [".roost", "a"]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A journal of two runs with different plans."""
    folder = tmp_path_factory.mktemp("history")
    for points in (range(30), range(40, 10, -1)):
        step = {"sweep": {"i": points}, "run": 'echo "$i"', "columns": ["n"]}
        roost.Experiment({"steps": {"a": step}}, folder=folder).run(jobs=2)
    return (folder / "experiment.results/.roost/steps/a/journal").read_bytes()


@relaxed
@given(st.data())
def test_a_damaged_journal_loses_results_but_invents_none(tmp_path, history, data):
    damaged = history
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(damaged)))
        damaged = damaged[:at] + data.draw(st.binary(max_size=5)) + damaged[at + data.draw(st.integers(0, 500)) :]
    (tmp_path / "journal").write_bytes(damaged)
    with contextlib.closing(Journal(tmp_path / "journal")) as journal:
        journal.commit({"is": "note", "notes": {"still": "writable"}})
    ledger = replay(tmp_path / "journal")
    assert ledger.notes["still"] == "writable"
    assert all(result.columns == "n" + point[1:] for point, result in ledger.results.items())


def test_a_newer_journal_is_refused(tmp_path):
    (tmp_path / "journal").write_bytes(line_of({"is": "start", "format": 3}))
    with pytest.raises(roost.RoostError, match="newer roost"):
        replay(tmp_path / "journal")


texts = st.text(st.characters(exclude_characters="\0", codec="utf-8"), max_size=150) | st.text("a,=%/.@", max_size=4)


@relaxed
@given(st.lists(st.tuples(texts, texts), min_size=2, max_size=6, unique=True))
def test_folder_names_are_safe_and_never_collide(pairs):
    names = [folder_name(point_of({"a": f"s{a}", "b": f"s{b}"}), ["a", "b"]) for a, b in pairs]
    assert len(set(names)) == len(names)
    assert all(name.startswith("a=") and "/" not in name and name.isascii() and len(name) <= 200 for name in names)
