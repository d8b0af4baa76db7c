"""Large uses of the experiment file's ways to say which tasks there are."""

import random
from collections.abc import Sequence

from benchmarks.contenders import roost
from benchmarks.places import CORES, OnPool, Place, Sample, expect
from benchmarks.sweep import Sweep
from benchmarks.workloads import SLOTS


def table(count: int, place: Place) -> Sample:
    sweep = Sweep(count, answer=lambda i: -i)
    place.write("points.csv", "i,label,x\n" + "".join(f"{i},sample {i % 97},{i / 8}\n" for i in sweep.points))
    sample = roost.run(place, roost.step(table="points.csv", run=roost.negate(place)))
    roost.check_rows(sweep, roost.rows(place))
    return sample


def workbook(count: int, place: Place) -> Sample:
    import xlsxwriter

    with xlsxwriter.Workbook(place.folder / "points.xlsx") as book:
        sheet, bordered = book.add_worksheet(), book.add_format({"border": 1})
        sheet.write_row(0, 0, ["i", "Sample ID", "dose (mg)", "kept", "plate", "note"])
        for i in range(1, count + 1):  # as people make them, with empty cells that have a style
            sheet.write_row(i, 0, [i, f"sample {i}", i / 8, i % 2 == 0, i % 97, "odd" if i % 5 else None], bordered)
    sample = roost.run(place, roost.step(table="points.xlsx", run=roost.negate(place)))
    roost.check_rows(Sweep(count, answer=lambda i: -i), roost.rows(place))
    return sample


def labelled(count: int, place: Place) -> Sample:
    run = [
        {"shell": 'echo "Val Acc: 0.9, step = 12, VALUE = $i"', "columns": ["value", "step", "val_acc"]},
        {"shell": "seq -f 'E = %g' 2000", "columns": {"energy": r"E = (\S+)"}},
    ]
    sample = roost.run(place, roost.step(count=count, run=run))
    roost.check_rows(Sweep(count), roost.rows(place))
    expect({row["energy"] for row in roost.rows(place)} == {"2000"}, "a pattern's last match was not taken")
    return sample


def for_each(count: int, place: Place) -> Sample:
    first = roost.step("first", count, run='echo "$i" >number', outputs=["number"])
    sample = roost.run(place, first + roost.step(for_each="first", run="cat first/number", columns=["value"]))
    roost.check_rows(Sweep(count), roost.rows(place))
    return sample


def best(count: int, place: Place) -> Sample:
    # Scores in no order, as in a real search.
    sweep = Sweep(count, ["head -c 100000 /dev/zero >model; echo $((i * 7919 % 10007))"], lambda i: i * 7919 % 10007)
    sample = roost.shell(sweep, place, outputs=["model"], best={"min": "value"})
    winner = min(sweep.points, key=sweep.answer)
    expect([int(row["i"]) for row in roost.rows(place, table="best.csv")] == [winner], "wrong winner")
    kept = [path.parent.name for path in place.folder.glob(f"bench.results/{roost.STEP}/*/model")]
    expect(kept == [f"i={winner}"], f"{len(kept)} outputs were kept, not just the winner's")
    return sample


def rounds(count: int, place: Place) -> Sample:
    place.write("tune.py", 'def propose(rows):\n    return [{"i": len(rows) + 1}]\n')
    proposer = {"call": "tune.py:propose", "max": count}
    sample = roost.run(place, roost.step(rounds=proposer, run='echo "$i"', columns=["value"]))
    roost.check_rows(Sweep(count), roost.rows(place))
    return sample


def turnstile(count: int, place: Place) -> Sample:
    step = roost.step(count=count, run={"shell": 'echo "$i"', "turnstile": "disk"}, columns=["value"])
    sample = roost.run(place, f"[turnstiles]\ndisk = 1\n{step}")
    roost.check_rows(Sweep(count), roost.rows(place))
    return sample


def chained_steps(count: int, place: Place) -> Sample:
    return _steps(count, place, chained=True)


def independent_steps(count: int, place: Place) -> Sample:
    return _steps(count, place, chained=False)


def _steps(count: int, place: Place, chained: bool) -> Sample:
    sweep = Sweep(count)
    after = {i: [f"s{i - 1}"] if chained and i > 1 else [] for i in sweep.points}
    steps = [roost.step(f"s{i}", run=f"echo {i}", columns=["value"], after=after[i]) for i in sweep.points]
    sample = roost.run(place, "".join(steps))
    sweep.check(row["value"] for i in sweep.points for row in roost.rows(place, f"s{i}"))
    return sample


def varied(count: int, place: Place) -> Sample:
    return _sleep(random.Random(1).choices([0.01, 1], weights=[24, 1], k=count), place)


def growing(count: int, place: Place) -> Sample:
    return _sleep([0.002 * 100 ** (i / count) for i in range(count)], place)


def _sleep(pauses: Sequence[float], place: Place) -> Sample:
    place.write("points.csv", "i,pause\n" + "".join(f"{i},{pause:.4f}\n" for i, pause in enumerate(pauses, 1)))
    sample = roost.run(place, roost.step(table="points.csv", run='sleep "$pause"; echo "$i"', columns=["value"]))
    roost.check_rows(Sweep(len(pauses)), roost.rows(place))
    sample.figures["seconds at best"] = max(sum(pauses) / (SLOTS if isinstance(place, OnPool) else CORES), *pauses)
    return sample
