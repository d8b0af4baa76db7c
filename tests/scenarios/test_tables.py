"""Tables going into a run, and printed values coming out of it."""

import json
import math

import openpyxl
import pandas
import pytest

import roost

ECHO = "def echo(**values):\n    return {'seen': repr(sorted(values.items()))}\n"


def test_tables_and_printed_columns_keep_their_types_from_step_to_step(lab):
    book = openpyxl.Workbook()
    for row in (["Plate 7"], ["Sample ID", "dose", "paired"], ["10", 2, False], ["11", "NA", None]):
        book.active.append(row)
    book.save(lab.write("sheet.xlsx", b""))
    lab.write("m.py", ECHO)
    lab.write("long.sh", 'echo "E = 1"; seq 600000; echo "E = -1.5D0"; seq 600000; echo "tag: [ a ]"')
    lab.experiment(r"""
        [steps.printed]
        table = "@gate/made.txt"
        inputs = ["long.sh"]
        run = [
          { shell = 'bash long.sh', columns = { e = 'E = (\S+)', tag = 'tag: (.*)' } },
          { shell = 'echo "ACC: NA, Loss = $rho"', columns = ["loss", "acc"] },
          { shell = '''printf '{\n  "text": " 10",\n  "id": "10"\n}\n' ''', columns = "json" },
        ]

        [steps.gate]
        run = '''printf '"rho"\n"1" 0.5\n' > made.txt'''
        outputs = ["made.txt"]

        [steps.by_table]
        table = "@printed/results.csv"
        run = { call = "m.py:echo" }

        [steps.by_row]
        for_each = "printed"
        run = { call = "m.py:echo" }

        [steps.sheet]
        table = "sheet.xlsx"
        run = [{ shell = 'printf "{\"shell\": \"%s\"}" "$dose,$paired"', columns = "json" }, { call = "m.py:echo" }]

        [steps.scaled]
        allow_failures = 1
        run = 'printf "   1.0e+03 *\n\n  1.5 2.5\n"'
        columns = ["a", "b"]
    """)
    lab.go()
    row = {"rho": 0.5, "e": -1.5, "tag": "[ a ]", "loss": 0.5, "acc": None, "text": " 10", "id": "10"}
    assert lab.rows("printed") == [row]
    assert lab.rows("by_table") == lab.rows("by_row") == [{**row, "seen": repr(sorted(row.items()))}]
    assert lab.column("printed", "acc") == ["NA"]
    assert [(row["shell"], row["seen"]) for row in lab.rows("sheet")] == [
        ("2,false", "[('Sample_ID', '10'), ('dose', 2), ('paired', False)]"),
        ("NA,", "[('Sample_ID', '11'), ('dose', None), ('paired', None)]"),
    ]
    assert "scale factor '1.0e+03 *'" in lab.column("scaled", "_error", "missing.csv")[0]


@pytest.mark.pool
def test_a_compiled_run_reads_its_tables_as_they_were(there):
    book = openpyxl.Workbook()
    for row in (["n"], [1], [2]):
        book.active.append(row)
    book.save(there.write("sheet.xlsx", b""))
    there.write(
        "go.py",
        """
        import os, subprocess, roost
        run = {"run": 'echo "${n:-0}"', "columns": ["seen"]}
        steps = {"a": {"table": "sheet.xlsx", **run}, "b": {"table": [{"n": 3}, {"n": None}], **run}}
        experiment = roost.Experiment({"steps": steps})
        dag = experiment.compile()
        os.remove("sheet.xlsx")
        subprocess.run(["condor_submit_dag", dag], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["condor_wait", f"{dag}.dagman.log"], check=True, stdout=subprocess.DEVNULL)
        print([list(row.values()) for step in steps for row in experiment.results(step)])
    """,
    )
    assert there.command("python", "go.py").stdout == "[[1, 1], [2, 2], [3, 3], [None, 0]]\n"


def test_winners_nested_steps_and_absent_columns_as_a_table(here):
    here.write(
        "m.py", ECHO + "def make(i):\n    return {'score': -i, 'id': str(i), **({'odd': True} if i % 2 else {})}\n"
    )
    here.experiment(
        "[steps.a]\nsweep.i = [1, 2, 3]\nrun = { call = 'm.py:make' }\nbest = { min = 'score', keep = 2 }", "in.toml"
    )
    here.experiment("""
        steps.inner.experiment = "in.toml"

        [steps.b]
        table = { file = "@inner/a/best.csv", use = ["id", "odd"] }
        run = { call = "m.py:echo" }
    """)
    here.go()
    assert here.column("b", "seen") == ["[('id', '3'), ('odd', True)]", "[('id', '2')]"]


def test_a_proposer_prints_any_table(here):
    here.experiment(r"""
        [steps.a]
        rounds = { shell = 'printf "# from the optimiser today\nlearning-rate n\n0.1 NA\n0.2 4\n"', max = 1 }
        run = "true"
    """)
    here.go()
    assert here.rows("a") == [{"learning_rate": 0.1, "n": None, "round": 0}, {"learning_rate": 0.2, "n": 4, "round": 0}]


def test_a_dataframe_goes_in_and_comes_back(here):
    here.write("m.py", "def f(n):\n    return {'low': float('-inf'), 'half': n and n // 2}\n")
    frame = pandas.DataFrame(
        {"n": pandas.array([2**60 + 1, None], "Int64"), "ok": pandas.array([None, True], "boolean")}
    )
    experiment = roost.Experiment({"steps": {"a": {"table": frame, "run": {"call": "m.py:f"}}}}, folder=here.folder)
    assert experiment.run(jobs=1).ok
    back = experiment.results("a").to_pandas()
    pandas.testing.assert_frame_equal(back[["n", "ok"]], frame)
    assert back["half"][0] == 2**59
    with open(here.folder / "out.json", "wb") as file:
        experiment.export("a", file, "json")
    assert json.loads((here.folder / "out.json").read_text())[1] == {
        "n": None,
        "ok": True,
        "low": -math.inf,
        "half": None,
    }
    assert experiment.run(jobs=1).steps[0].reused == 2
