"""`memory = "$mem"` and its like."""

import pytest

SIZES = """
    [vars]
    room = "5MB"

    [steps.a]
    table = "sizes.csv"
    cpus = "$cores"
    memory = "${mb}MB"
    timeout = "$limit"
    disk = "$room"
    allow_failures = 2
    run = [{ call = "work.py:work" }, 'echo "$ROOST_CPUS $OMP_NUM_THREADS"']
    columns = ["told", "threads"]
"""
WORK = """
    import time

    def work(use, wait):
        began, held = time.time(), b"x" * (use << 20)
        time.sleep(wait)
        return {"began": began, "ended": time.time()}
"""


def test_each_point_gets_what_it_chose(lab):
    lab.experiment(SIZES)
    lab.write("work.py", WORK)
    lab.write(
        "sizes.csv",
        """
        name,cores,mb,limit,use,wait
        wide,2,100,5m,0,0.3
        narrow,1,100,5m,0,0.3
        large,1,300,5m,150,0.3
        greedy,1,100,5m,150,200
        slow,1,100,1s,0,200
        """,
    )
    lab.go()
    rows = {row["name"]: row for row in lab.rows("a", "--all")}
    assert [(rows[name]["told"], rows[name]["threads"]) for name in ("wide", "narrow", "large")] == [
        (2, 2),
        (1, 1),
        (1, 1),
    ]
    assert "more than its 100 MB" in rows["greedy"]["_error"] and "timeout of 1 s" in rows["slow"]["_error"]
    wide = rows["wide"]
    for other in (rows["narrow"], rows["large"]):  # every host has two cores
        assert other["_host"] != wide["_host"] or other["ended"] < wide["began"] or wide["ended"] < other["began"]
    lab.edit('cpus = "$cores"', "")
    assert "5 tasks, 2 would run (failed last time)" in lab.roost("check", "exp.toml").text


def test_gpus_go_only_to_the_points_that_ask(here):
    here.experiment("""
        [steps.a]
        sweep.n = [1, 0, 2, 3]
        sweep.i = [1, 2]
        gpus = "$n"
        run = 'echo "${CUDA_VISIBLE_DEVICES:-}" | tr , " " | wc -w'
        columns = ["seen"]
    """)
    assert "it has 2 GPUs, not 3" in here.go(env={"CUDA_VISIBLE_DEVICES": "4,7"}, expect=1).text
    assert here.column("a", "seen") == ["1", "1", "0", "0", "2", "2"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('memory = "$mme"', "$mme is not a parameter or a var. Did you mean 'mem'?"),
        ('memory = "$mem"', "steps.a.memory: where mem=lots: "),
        ('cpus = "$mem"', "steps.a.cpus: where mem=1GB: "),
        ('cpus = "$word"', 'steps.a.cpus: "many" is not a whole number'),
        ('cpus = "2"', 'steps.a.cpus: "2" is not a whole number'),
    ],
)
def test_slips_are_named(here, keys, message):
    here.experiment(f'[vars]\nword = "many"\n[steps.a]\nsweep.mem = ["1GB", "lots"]\nrun = "true"\n{keys}')
    assert message in here.go(expect=2).text
