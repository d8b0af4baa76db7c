import pytest

from roost.common.ordering import natural_key


@pytest.mark.parametrize(
    "names",
    [
        "part part.dat part01 part1 part2 part10 part_1",
        "t0.25.dat t0.5.dat t2.dat t10.5.dat",
        "v1.2.9 v1.2.10 v1.9.1 v1.10.0",
        "2027-01-09 2027-01-10 2027-02-01",
        "x=-10/f x=-2/f x=1e-05/f x=0.001/f x=3/f x=20/f",
        f"n9 n{2**60} n{2**60 + 1} n{'9' * 5000}",
    ],
    ids=lambda names: names[:20],
)
def test_numbers_sort_as_numbers(names):
    backwards = names.split()[::-1]
    assert sorted(backwards, key=natural_key) == names.split()


def test_a_globs_tasks_are_in_that_order(here):
    for number in (1, 2, 10):
        here.write(f"part{number}", str(number))
    here.experiment("""
        [steps.a]
        sweep.part = { glob = "part*" }
        inputs = ["$part"]
        run = 'cat "$part" > out'
        merge = { file = "out", shell = 'cat "$@" > "$out"' }
    """)
    here.go()
    assert (here.results / "a/out").read_text() == "1210"
