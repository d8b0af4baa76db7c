"""What the file alone tells of joins and groups."""

import pytest

import roost
from roost.errors import RoostError

PARENTS = """
[steps.a]
sweep.sample = ["x"]
sweep.lane = [1]
run = "true"
columns = ["size"]

[steps.b-2]
sweep.sample = ["x"]
run = "true"
columns = ["size", "a_lane", "lane"]

[steps.c]
sweep.sample = ["x"]
run = "true"
columns = ["size"]

[steps.last]
"""


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ('for_each = ["a", "b-2", "c"]', "a join is of two steps"),
        ('for_each = ["a", "a"]', "can't be joined with itself"),
        ('for_each = ["a", "b-2"]', "two parameters named a_lane"),
        ('for_each = "a"\njoin_on = ["sample"]', "there is no join"),
        ('group_by = ["sample"]', "groups the rows of one step"),
        ('for_each = ["a", "c"]\ngroup_by = ["sample"]', "a join needs a step of its own"),
        ('for_each = "a"\ngroup_by = ["smple"]', "a has no parameter or column smple. Did you mean"),
        ('for_each = "a"\ngroup_by = ["sample"]\nonly_if = "lane > 1"', "lane"),
        ('for_each = ["a", "c"]\noutputs = ["$size"]', r"\$size is not a parameter"),
        ('for_each = ["a", "c"]\ncolumns = ["c_size"]', "c_size is also one of the step's columns"),
    ],
)
def test_a_slip_is_named_before_anything_runs(tmp_path, keys, problem):
    (tmp_path / "exp.toml").write_text(f'{PARENTS}run = "true"\n{keys}\n')
    with pytest.raises(RoostError, match=problem):
        roost.load(tmp_path / "exp.toml")
