import csv
import io
import json
import math
import sys

import openpyxl
import pyarrow.parquet
import pytest

from roost.errors import RoostError
from roost.results import export as module
from roost.results.export import export

TEXTS = [
    "007",
    "a,b",
    '5" nail',
    "two\nlines",
    "lone\rreturn",
    " é ",
    "=1+1",
    "{=A1}",
    "http://example.org",
    "<r>&</r>",
]


class Pipe:
    """Only writes."""

    def __init__(self):
        self.data = b""

    def write(self, data):
        self.data += bytes(data)


def exported(format, values=None, names=("x",), rows=()):
    out = Pipe()
    export(names, iter(rows if values is None else [{"x": value} for value in values]), format, out)
    return out.data


def test_csv_keeps_the_spelling():
    rows = [
        {"a": "f1.10", "b": "s007", "other": "i1"},
        {"a": "jnull"},
        {"b": "btrue", "a": "j[1, 2]"},
        {"a": "s\udcff"},
    ]
    assert exported("csv", names=["a", "b"], rows=rows) == b'a,b\n1.10,007\n,\n"[1, 2]",true\n\xff,\n'


def test_csv_reads_back():
    texts = [*TEXTS, ""] * 100
    data = exported("csv", ["s" + text for text in texts])
    assert list(csv.reader(io.StringIO(data.decode(), newline=""))) == [["x"], *([text] for text in texts)]


def test_json_is_strict_with_numbers_as_numbers():
    cases = {
        **{"s" + text: text for text in [*TEXTS, "\udcff"]},
        **{
            "i+007": 7,
            "i-4": -4,
            f"i{10**30}": 10**30,
            "f1.10": 1.1,
            "f.5": 0.5,
            "f5.": 5.0,
            "f4": 4.0,
            "f1E-3": 0.001,
        },
        **{"fnan": None, "f-Infinity": -math.inf, "f1e999": math.inf, "bfalse": False, "jnull": None, "nNA": None},
        'j{"NaN": [NaN, 1.5, 1e999, -Infinity]}': {"NaN": [None, 1.5, math.inf, -math.inf]},
    }
    rows = json.loads(exported("json", list(cases) * 50).decode(), parse_constant=pytest.fail)
    assert repr(rows) == repr([{"x": value} for value in cases.values()] * 50)
    assert json.loads(exported("json", rows=[{}])) == [{"x": None}]
    assert json.loads(exported("json")) == []


@pytest.mark.parametrize(
    ("values", "kind", "cells"),
    [
        (["i+1", "jnull", "i0"], "int64", [1, None, 0]),
        (["i4", "f0.50", "finf"], "double", [4.0, 0.5, float("inf")]),
        (["btrue", "bFALSE", "nNA", "n"], "bool", [True, False, None, None]),
        ([f"i{2**64 - 1}", "i1"], "uint64", [2**64 - 1, 1]),
        ([f"i{2**64}", "i1"], "string", [str(2**64), "1"]),
        ([f"i{2**53 + 1}", "f0.5"], "string", [str(2**53 + 1), "0.5"]),
        (["f1.10", "s007", "btrue", "j[1]", "s\udcff"], "string", ["1.10", "007", "true", "[1]", "\\udcff"]),
        ([], "string", []),
    ],
)
def test_parquet_types_lose_nothing(values, kind, cells):
    column = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(exported("parquet", values))).read()["x"]
    assert (str(column.type), column.to_pylist()) == (kind, cells)


def test_a_spreadsheets_text_stays_text():
    texts = [text for text in TEXTS if "\r" not in text]
    values = ["i4", "f0.50", "btrue", "jnull", "nNA", "fnan", f"i{10**15 + 1}", *("s" + text for text in texts)]
    (cells,) = openpyxl.load_workbook(io.BytesIO(exported("xlsx", values))).active.columns
    assert [cell.value for cell in cells] == ["x", 4, 0.5, True, None, None, "nan", str(10**15 + 1), *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in cells[6:]} == {("s", None)}


def test_excels_limits(monkeypatch):
    monkeypatch.setattr(module, "EXCEL_ROWS", 4)
    assert exported("xlsx", ["s" + "x" * 32_767] * 3)
    with pytest.raises(RoostError, match="at most 3 rows"):
        exported("xlsx", ["i1"] * 4)
    with pytest.raises(RoostError, match=r"characters in a cell \('x', row 2\)"):
        exported("xlsx", ["i1", "s" + "x" * 32_768])
    with pytest.raises(RoostError, match="columns"):
        exported("xlsx", names=[str(number) for number in range(16_385)])


@pytest.mark.parametrize(("format", "package"), [("parquet", "pyarrow"), ("xlsx", "xlsxwriter")])
def test_a_missing_package_is_named(monkeypatch, format, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(RoostError, match=f"pip install {package}"):
        exported(format)
