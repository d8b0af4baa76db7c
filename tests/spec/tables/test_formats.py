import datetime
import decimal
import json
import random
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy
import openpyxl
import pandas
import pyarrow.parquet
import pytest
import xlsxwriter

from roost.common.values import objects_in, values_in
from roost.spec.document import storable
from roost.spec.limits import MAX_WORKBOOK_BYTES
from roost.spec.load import load_dict
from roost.spec.points.sweep import sweep_points
from roost.spec.snapshot import Snapshot


def points_of(table):
    """As a run finds them; and checks that a steward, which has only what the run stored, finds the same."""
    snapshot = Snapshot()
    spec = load_dict({"steps": {"a": {"table": table, "run": "true"}}}, Path(), {}, snapshot)
    points = sweep_points(spec, spec.steps["a"], Path())
    document, reads = json.loads(json.dumps([storable(spec.source.data), snapshot.reads]))
    stored = load_dict(document, Path("elsewhere"), {}, Snapshot(reads))
    assert sweep_points(stored, stored.steps["a"], Path()) == points
    return points


def rows_of(table):
    names, points = points_of(table)
    return [" ".join(names), *("|".join(values_in(point)[name] for name in names) for point in points)]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return book


def random_frame(chance):
    size = chance.randint(2, 8)

    def column(make, dtype):
        cells = [make() for _ in range(size)]
        if dtype != "str" and chance.random() < 0.5:
            cells[chance.randrange(size)] = None
        return pandas.Series(cells, dtype=dtype)

    columns = {
        "n": column(lambda: chance.randint(-9, 10**9), "Int64"),
        "rate": column(lambda: chance.randint(0, 999) + 0.25, "float64"),
        "paired": column(lambda: chance.random() < 0.5, "boolean"),
        "place": column(lambda: chance.choice(["NA", "São Paulo", "a,b;c", '5" nail', "x|y", "no#1"]), "str"),
    }
    ids = pandas.Series([f"{number:03}" for number in chance.sample(range(100), size)])
    return pandas.DataFrame({"sample_id": ids, **dict(chance.sample(list(columns.items()), chance.randint(1, 4)))})


def saved_as_text(frame, chance):
    separator = chance.choice(",;\t| ")
    gap = chance.choice(["NA", "nan"] if separator == " " else ["", "NA", "nan"])
    quoting = chance.choice([0, 1])
    has_index = chance.random() < 0.4
    # R leaves the index out of the header, and quotes its names.
    label = False if has_index and (separator == " " or (quoting and chance.random() < 0.5)) else None
    text = frame.to_csv(
        sep=separator, na_rep=gap, index=has_index, index_label=label, quoting=1 if label is False else quoting
    )
    if separator == "\t" and not has_index and len(frame.columns) > 2 and frame.iloc[:, 1].notna().all():
        text = "".join(line.rstrip("\t") + "\n" for line in text.splitlines())
    above = ["", "# saved by the lab robot on one Monday\n#\n"]
    if separator != " " and not has_index:
        above += ["Plate 7 of the trial\n", "Samples\n\n"]
    text = chance.choice(above) + text
    text = text.replace("\n", chance.choice(["\n", "\r\n", "\r"]))
    Path("t.txt").write_bytes(text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))
    return "t.txt"


def saved_as_workbook(frame, chance):
    corner = {"startrow": chance.randrange(3), "startcol": chance.randrange(3)}
    frame.to_excel("t.xlsx", index=chance.random() < 0.5, engine=chance.choice(["openpyxl", "xlsxwriter"]), **corner)
    return "t.xlsx"


def saved_as_parquet(frame, chance):
    frame = frame.set_index(frame.columns[0]) if chance.random() < 0.5 else frame
    frame.to_parquet("t.parquet", index=chance.choice([None, True]))
    return "t.parquet"


@pytest.mark.parametrize("seed", range(40))
def test_a_table_saved_in_any_way_gives_the_clean_files_points(folder, seed):
    chance = random.Random(seed)
    frame = random_frame(chance)
    frame.to_csv("clean.csv", index=False)

    def seen(table):
        names, points = points_of(table)
        return repr((names, list(map(objects_in, points))))

    clean = seen("clean.csv")
    frame = frame.rename(columns={"sample_id": chance.choice(["sample id", "sample.id", "sample-id"])})
    for _ in range(10):
        assert seen(saved_as_text(frame, chance)) == clean, Path("t.txt").read_bytes()
    assert seen(saved_as_workbook(frame, chance)) == seen(saved_as_parquet(frame, chance)) == clean
    assert seen(frame) == seen(frame.to_dict("records")) == clean


def test_a_workbooks_cells_are_as_typed(folder):
    day = datetime.datetime(2024, 1, 2)
    book = workbook(
        Runs=[
            ["My runs"],
            [],
            ["id", "well", "n", "x", "ok", "when", "padded"],
            ["10", "1E2", 2, 0.1 + 0.2, True, day, 7],
            ["11", "3E10", "NA", "4", None, day.replace(hour=3), 12],
        ],
        Empty=[],
    )
    for row in (4, 5):
        book["Runs"].cell(row, 7).number_format = "000"
    book.save("t.xlsx")
    assert rows_of("t.xlsx") == [
        "id well n x ok when padded",
        "s10|s1E2|i2|f0.3|btrue|s2024-01-02|s007",
        "s11|s3E10|nNA|i4|n|s2024-01-02T03:00:00|s012",
    ]


def test_a_merged_cell_belongs_to_each_of_its_rows(folder):
    book = workbook(Runs=[["My runs"], ["lane", "sample"], [1, "liver"], [2], [3, "lung"]])
    for cells in ("A1:B1", "B3:B4"):
        book["Runs"].merge_cells(cells)
    book.save("t.xlsx")
    assert rows_of("t.xlsx") == ["lane sample", "i1|sliver", "i2|sliver", "i3|slung"]


def test_blank_cells_with_a_style_do_not_have_a_workbook_read_again(folder, monkeypatch):
    book = openpyxl.Workbook()
    for row in (["n", "note"], [1, None], [2, "odd"]):
        book.active.append(row)
    book.active["B2"].number_format = "0.00"
    book.save("t.xlsx")
    readings, load = [], openpyxl.load_workbook
    monkeypatch.setattr(openpyxl, "load_workbook", lambda file, **keys: readings.append(keys) or load(file, **keys))
    assert rows_of("t.xlsx") == ["n note", "i1|s", "i2|sodd"]
    assert len(readings) == 1


def test_one_of_several_sheets_must_be_chosen(folder):
    workbook(Notes=[["hello"]], Runs=[["n"], [1]])
    assert '"Notes", "Runs". Choose one: sheet = ' in folder.refusal(rows_of, "t.xlsx")
    assert rows_of({"file": "t.xlsx", "sheet": "Runs"}) == rows_of({"file": "t.xlsx", "sheet": 2}) == ["n", "i1"]
    assert "Did you mean 'Runs'?" in folder.refusal(rows_of, {"file": "t.xlsx", "sheet": "runs"})


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (["z", "=1+1", 1], "b: a formula has no saved value"),
        (["z", "#DIV/0!", 1], "b: the cell holds the error #DIV/0!"),
        (["#z", 1, 1], 'comment = "#"'),
        (["Preliminary"], "a note"),
    ],
)
def test_doubtful_rows_of_a_workbook(folder, row, words):
    workbook(Runs=[["a", "b", "c"], ["x", 1, 2], row])
    message = folder.refusal(rows_of, "t.xlsx")
    assert message.startswith("t.xlsx, row 3: ")
    assert words in message
    assert rows_of({"file": "t.xlsx", "skip": [3]}) == ["a b c", "sx|i1|i2"]


def test_a_formula_gives_its_saved_value(folder):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b"])
        sheet.write_formula(1, 0, "=1+1", None, 2)
        sheet.write_blank(1, 1, None, book.add_format({"bold": True}))
    assert rows_of("t.xlsx") == ["a b", "i2|s"]


@pytest.mark.parametrize("declared", [MAX_WORKBOOK_BYTES, 900])
def test_a_workbook_that_unpacks_too_far_is_refused_in_little_memory(folder, declared):
    workbook(Runs=[["n"], [1]])
    with (
        zipfile.ZipFile("t.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/more.xml", "w") as file,
    ):
        for _ in range(MAX_WORKBOOK_BYTES >> 20):
            file.write(bytes(2**20))
    sizes = (size.to_bytes(4, "little") for size in (MAX_WORKBOOK_BYTES, declared))
    data = Path("t.xlsx").read_bytes()
    directory = data.rindex(b"PK\x01\x02")
    folder.write("t.xlsx", data[:directory] + data[directory:].replace(*sizes))
    tracemalloc.start()
    try:
        assert "limit of 256 MiB" in folder.refusal(rows_of, "t.xlsx")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "words"), [("t.xlsx", "as a workbook"), ("t.parquet", "can't be read")])
def test_a_file_that_was_cut_short(folder, name, words):
    workbook(Runs=[["n"], [1]])
    pandas.DataFrame({"n": [1]}).to_parquet("t.parquet")
    folder.write(name, Path(name).read_bytes()[:-30])
    assert words in folder.refusal(rows_of, name)


def test_parquet_keeps_its_types(folder, monkeypatch):
    columns = {
        "id": ["10", None],
        "big": [2**60 + 1, None],
        "single": pyarrow.array([0.1, float("nan")], "float32"),
        "price": [decimal.Decimal("1.10"), None],
        "day": [datetime.date(2024, 1, 2), None],
        "list": [[1], []],
        "blob": [b"x", None],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "t.parquet")
    assert "blob: this bytes can't be passed" in folder.refusal(rows_of, "t.parquet")
    assert rows_of({"file": "t.parquet", "use": list(columns)[:-1]})[1:] == [
        f"s10|i{2**60 + 1}|f0.1|f1.10|s2024-01-02|j[1]",
        "n|n|n|n|n|j[]",
    ]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install pyarrow" in folder.refusal(rows_of, "t.parquet")


def test_rows_from_python(folder):
    frame = pandas.DataFrame(
        {"n": [1, 2], "x": numpy.array([0.1, "nan"], "float32"), "day": pandas.to_datetime(["2024-01-02", None])},
        index=["liver", "lung"],
    )
    assert rows_of(frame) == ["row n x day", "sliver|i1|f0.1|s2024-01-02T00:00:00", "slung|i2|n|n"]
    assert rows_of({"file": frame.rename_axis("organ"), "use": "organ"}) == ["organ", "sliver", "slung"]
    assert rows_of([{"a": "10", "b": numpy.int8(1)}, {"b": None, "a": "NA"}]) == ["a b", "s10|i1", "sNA|n"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ([], "no rows"),
        ([1], "is not a row"),
        ([{"a": 1}, {"b": 1}], "the table, row 2: "),
        ([{"a": 1}, {"a": 1}], "repeats row 1"),
        ([{"PATH": 1}], 'rename = { PATH = "path" }'),
        (pandas.DataFrame([[1, 2]], columns=["a", "a"]), "two columns"),
        (pandas.DataFrame({"a": [pandas.Timedelta(1)]}), "Timedelta"),
    ],
    ids=range(7),
)
def test_bad_rows_from_python(folder, table, words):
    assert words in folder.refusal(rows_of, table)


def test_a_workbook_is_unpacked_again_only_for_other_bytes_or_another_sheet(folder, monkeypatch):
    opened, load = [], openpyxl.load_workbook
    monkeypatch.setattr(openpyxl, "load_workbook", lambda *given, **keys: opened.append(1) or load(*given, **keys))
    workbook(one=[["x"], [1]], two=[["y"], [2]])
    first, second = ({"file": "t.xlsx", "sheet": sheet} for sheet in ("one", "two"))
    assert rows_of(first) == rows_of(first) == ["x", "i1"]
    assert len(opened) == 1
    assert rows_of(second) == ["y", "i2"]
    workbook(one=[["x"], [1]], two=[["y"], [3]])
    assert rows_of(second) == ["y", "i3"]
