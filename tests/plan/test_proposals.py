"""A proposal is reused for as long as the proposer would see the same rows, code and settings."""

import pytest

FILE = """
    [steps.a]
    sweep.i = [1]
    run = "true"
    rounds = { call = "p.py:propose", max = 2 }
"""
LOADS = {
    "package": ("lib/s.py", "from lib.s import NEXT"),
    "sys.path": ("src/s.py", "import sys; sys.path.insert(0, 'src'); from s import NEXT"),
    "outside": ("../common/s.py", "import sys; sys.path.insert(0, '../common'); from s import NEXT"),
    "computed name": ("s2.py", "NEXT = __import__('s%d' % 2).NEXT"),
    "exec": ("settings", "exec(open('settings').read())"),
}


@pytest.mark.parametrize("how", LOADS)
def test_all_that_a_proposer_loads_counts(here, how):
    path, line = LOADS[how]
    here.write("p.py", f"{line}\ndef propose(rows):\n    open('asked', 'a').write('x')\n    return [{{'i': NEXT}}]")
    here.experiment(FILE)
    for following in "223":
        here.write(path, f"NEXT = {following}")
        here.write("unrelated.py", following * 2)
        here.go()
        assert here.column("a", "i") == ["1", following]
    assert (here.folder / "asked").read_text() == "xx"


def test_a_var_counts_for_a_proposer_that_makes_round_0(here):
    here.experiment("vars.k = 1\n[steps.a]\nrun = 'true'\nrounds = { shell = 'echo i; echo $k', max = 1 }")
    for k in "12":
        here.go("--set", f"k={k}")
        assert here.column("a", "i") == [k]


def test_a_filter_that_lets_more_through_counts(here):
    here.write("p.py", "def propose(rows): return [{'i': 2}, {'i': 3}]")
    here.experiment("prelude = \"most = int(open('most').read())\"" + FILE + "only_if = 'i <= most'")
    for most in "1232":
        here.write("most", most)
        here.go()
        assert here.column("a", "i")[-1] == most


def test_a_failure_that_mends_changes_what_is_proposed(here):
    here.write("p.py", "def propose(rows): return [{'i': 10 + len(rows)}]")
    here.experiment(
        FILE.replace("[1]", "[1, 2]").replace("true", "[ $i != 2 -o -e @SHARED@/mended ]") + "allow_failures = 1"
    )
    here.go()
    assert here.column("a", "i") == ["1", "11"]
    (here.shared / "mended").touch()
    here.go()
    assert here.column("a", "i") == ["1", "2", "12"]


def test_a_proposer_may_change_the_rows_that_it_is_given(here):
    here.write(
        "p.py",
        """
        def propose(rows):
            following = sum(row.pop("i") for row in rows) + 1
            rows.clear()
            return [{"i": following}]
        """,
    )
    here.experiment(FILE.replace("max = 2", "max = 4"))
    here.go()
    assert here.column("a", "i") == ["1", "2", "4", "8"]


@pytest.mark.parametrize("proposer", ['call = "p.py:propose"', "shell = 'echo i; echo \"$TOKEN\"'"])
def test_a_proposer_cannot_put_a_secret_in_a_table(here, proposer):
    here.write("p.py", "import os\ndef propose(rows): return [{'i': os.environ['TOKEN']}]")
    here.experiment(FILE.replace('call = "p.py:propose"', proposer) + "secrets = ['TOKEN']")
    told = here.go(expect=1, env={"TOKEN": "hunter2hunter2"}).text
    assert "no table may show" in told and "hunter2" not in told + str(here.tree())
