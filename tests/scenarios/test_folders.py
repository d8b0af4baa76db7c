"""Retired steps, published copies and input folders, in one experiment since a pool's runs are slow."""

INNER = """
[steps.mc]
run = '@TALLY@; echo 5 | tee out'
columns = ["n"]
outputs = ["out"]
publish = "pub"
"""
OUTER = """
[steps.samples]
experiment = "inner.toml"

[steps.total]
inputs = ["@samples/*/results.csv", "data", "!*.bak"]
run = 'echo $(($(tail -qn +2 samples/*/results.csv | paste -sd+))) $(ls data | wc -l)'
columns = ["n", "files"]
"""


def test_a_renamed_step_is_retired_here_and_where_it_was_published(lab):
    lab.write("data/kept", "")
    lab.write("data/kept.bak", "")
    lab.experiment(INNER, "inner.toml")
    lab.experiment(OUTER)
    lab.go()
    lab.edit("steps.mc", "steps.montecarlo", "inner.toml")
    lab.go()
    assert lab.rows("total") == [{"n": 5, "files": 1}]
    assert not (lab.results / "samples/mc").exists()
    assert (lab.folder / "pub/samples/mc/.superseded/out").read_text() == "5\n"
    assert [name for name, content in lab.tree(lab.folder / "pub").items() if name.endswith("out") and content] == [
        "samples/montecarlo/out"
    ]
    assert lab.status()["superseded"] > 0
    assert len(lab.tally()) == 2
