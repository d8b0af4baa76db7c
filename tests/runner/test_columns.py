import collections
import datetime
import json
import random
import re

import numpy
import pandas
import pytest

from roost.common.failure import Failure
from roost.runner.work import columns as module
from roost.runner.work.columns import OutputReader, returned_columns


def read(wanted, output, size=7, **options):
    reader = OutputReader(wanted, **options)
    data = output.encode()
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
    return reader.columns()


def refusal(action, *arguments, **options):
    with pytest.raises(Failure) as caught:
        action(*arguments, **options)
    return caught.value.message


@pytest.mark.parametrize(
    "output",
    [
        "0.3 9",
        "working\n 0.3,\t9 \r\n\n",
        "10%\r0.3;9",
        "[1] 0.3 9",
        "[0.3, 9]",
        "[0.3 9 ]",
        "(np.float64(0.3), np.int64(9))",
        "loss: 0.3 val_acc: 9",
        "VAL ACC = 9, Loss=0.3",
        "val-acc 9 | loss 0.3",
        "loss: 0.3 - val_acc: 9",
        "{'val_acc': 9, 'loss': 0.3}",
        '[1] "loss: 0.3 val.acc: 9"',
        "\x1b[32mloss\x1b[0m=0.3 val_acc=9\x1b[0m\n",
        "val_acc,loss\n9,0.3",
        "val_acc    loss \n      9     0.3 \n",
        "   1.0e+03 *\n 1.5 2.5\nIn full:\n0.3 9",
    ],
)
def test_a_line_as_programs_print_it(output):
    assert list(read(["loss", "val_acc"], output).items()) == [("loss", "f0.3"), ("val_acc", "i9")]


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("1.0D-03", "f1.0E-03"),
        ("-.5d+2", "f-.5E+2"),
        (" 0.1234-100", "f0.1234E-100"),
        ("[1] NA", "nNA"),
        ("[1] -Inf", "f-Inf"),
        ("X = NaN", "fNaN"),
        ("[1]", "i1"),
    ],
)
def test_spellings_of_a_number(line, value):
    assert read(["x"], line) == {"x": value}


@pytest.mark.parametrize(
    "line",
    [
        "Elapsed time is 3.2 seconds",
        "time = 3.2 ms",
        "wall time = 3.2",
        "runtime = 3.2",
        "time: 3.2 epoch: 4",
        "time: 3.2 time: 4",
        "time: 1,234",
        "time = 12:30",
        "time - 3",
        "time3",
        "ans = 3",
        "[7] 3.2",
        "[1] 3.2 4",
        "(3)",
        "3.2]",
        "10-100",
    ],
)
def test_a_line_that_could_be_read_two_ways_is_shown_with_the_forms_that_work(line):
    message = refusal(read, ["time"], line)
    assert repr(line) in message
    assert "'time=1'" in message
    assert "columns.time = '" in message


def test_each_column_needs_its_label():
    assert "no number is labelled b" in refusal(read, ["a", "b"], "a = 1")
    assert read(["T", "t"], "t=1 T=2") == {"T": "i2", "t": "i1"}


@pytest.mark.parametrize("rows", ["", "  3.0 4.0\n", " Columns 1 through 2\n\n 3.0 4.0\n Columns 3 and 4:\n"])
def test_a_scale_factor_fails_the_task(rows):
    assert "scale factor '1.0e+03 *'" in refusal(read, ["a", "b"], f"x =\n\n   1.0e+03 *\n\n{rows}  1.5 2.5\n")


@pytest.mark.parametrize("indent", [None, 0, 2, "\t"])
def test_json_may_be_indented(indent):
    output = '{"old": 1}\nlog {\n' + json.dumps({"a": 0.5, "b": [{"c": "}\n{"}], "d": {}}, indent=indent) + "\n\n"
    assert read("json", output) == {"a": "f0.5", "b": 'j[{"c": "}\\n{"}]', "d": "j{}"}


@pytest.mark.parametrize("output", ['{"a": 1}\ndone', '[\n{"a": 1}\n]', '{"a": 1}\n{\n "a": \n}', 'got {\n"a": 1\n}'])
def test_json_must_end_the_output(output):
    assert "a JSON object" in refusal(read, "json", output)


def test_patterns_take_their_last_match():
    patterns = {"e": r"E\s*=\s*(\S+)", "state": r"^state: (.*)$", "id": r"job (\d+(\.\d+)?)", "ok": "TRUE|FALSE"}
    output = "job 007\nE = 1\nstate: café noir\r\nE =\n -2.5D0\nFALSE, no state: here"
    assert read(patterns, output, 1) == {"e": "f-2.5E0", "state": "scafé noir", "id": "s007", "ok": "bfalse"}


@pytest.mark.parametrize(
    ("pattern", "output", "words"),
    [
        (r"E=(\S+)", "e=1", r"matches 'E=(\S+)'"),
        (r"E=(\S+)", "E=1\nE=*****", "'*****', which isn't a number"),
        (r"E=(\S+)", "E=1.5, F=2", "'1.5,', which isn't a number"),
        (r"(E|F)=(\S+)", "E=1", "(?: )"),
    ],
)
def test_doubtful_matches(pattern, output, words):
    assert words in refusal(read, {"e": pattern}, output)


@pytest.mark.parametrize("seed", range(20))
def test_a_window_finds_what_a_search_of_the_whole_would(seed, monkeypatch):
    monkeypatch.setattr(module, "_TAIL", 40)
    monkeypatch.setattr(module, "_LOOK_BEHIND", 4)
    chance = random.Random(seed)
    pieces = [chance.choice([f"E=\n{n}7 ", f"\nx{n} ", f" x{n} ", "é" * 9]) for n in range(1, chance.randrange(50, 99))]
    output = "".join(pieces) + "." * chance.randrange(200)
    patterns = {"e": r"E=\s*(\d+)", "x": r"^x(\d+)", "n": r"(\d+)"}
    whole = {name: "i" + re.findall(pattern, output, re.MULTILINE)[-1] for name, pattern in patterns.items()}
    assert read(patterns, output, chance.randrange(1, 30)) == whole


def test_secrets_are_masked_before_a_line_is_cut():
    secret = "s3cr" * 100
    assert "s3cr" not in refusal(read, ["x"], f"token {secret}", mask=lambda text: text.replace(secret, "[hidden]"))


Fit = collections.namedtuple("Fit", "slope n")
MOMENT = "2024-01-02T03:04:05.000000006"


@pytest.mark.parametrize(
    ("result", "columns"),
    [
        (Fit(0.5, 3), {"slope": "f0.5", "n": "i3"}),
        (pandas.Series({"a": 1, "b": 2}), {"a": "i1", "b": "i2"}),
        (pandas.Series([1, 2]), {"value": "j[1, 2]"}),
        (pandas.Series([7, 7, 5]).value_counts(), {"value": 'j{"7": 2, "5": 1}'}),
        ({"x": [Fit(1, numpy.int8(2))]}, {"x": 'j[{"slope": 1, "n": 2}]'}),
        ({"x": pandas.Series({"a": 1})}, {"x": 'j{"a": 1}'}),
        (numpy.datetime64(MOMENT), {"value": "s" + MOMENT}),
        (numpy.array([MOMENT, "NaT"], "datetime64[ns]"), {"value": f'j["{MOMENT}", null]'}),
        (pandas.Series([pandas.Timestamp(MOMENT)]), {"value": f'j["{MOMENT}"]'}),
        (datetime.date(2024, 1, 2), {"value": "s2024-01-02"}),
        (numpy.array([(1, 0.5)], [("n", "i4"), ("x", "f8")]), {"value": 'j[{"n": 1, "x": 0.5}]'}),
        ({"a": pandas.NA, "b": pandas.NaT, "c": numpy.bool_(1)}, {"a": "jnull", "b": "jnull", "c": "btrue"}),
        ((1, "a\0"), {"value": 'j[1, "a\\u0000"]'}),
    ],
    ids=lambda thing: type(thing).__name__,
)
def test_returned_values_keep_their_names_and_dates(result, columns):
    assert returned_columns(result) == columns


@pytest.mark.parametrize(
    ("thing", "words"),
    [
        (numpy.timedelta64(5, "ns"), "timedelta"),
        ([pandas.Timedelta(1)], "timedelta"),
        (pandas.DataFrame({"a": [1]}), "DataFrame"),
        (pandas.Series([1, 2], ["a", "a"]), "'a'"),
        ({1: 1, "1": 2}, "'1'"),
        ({(1, 2): 3}, "tuple"),
        (numpy.array([1j]), "complex"),
    ],
    ids=lambda thing: type(thing).__name__,
)
def test_what_would_lose_something_is_refused_by_name(thing, words):
    message = refusal(returned_columns, {"x": thing})
    assert message.startswith("column 'x'")
    assert words in message
