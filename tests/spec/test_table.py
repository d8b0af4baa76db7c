import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.spec.literals import inferred
from roost.spec.sweep import sweep_points
from roost.spec.table import read_rows

CLEAN = 'name,n,rate\nred fox,1,0.50\n"5"" nail, é",2,4\n'
POINTS = ["n=i1\0name=sred fox\0rate=f0.50", 'n=i2\0name=s5" nail, é\0rate=i4']


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "\n \n" + CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        ',name,n,rate\n,red fox,1,0.50\n,"5"" nail, é",2,4\n',
        'name;n;rate\nred fox;1;0.50\n5" nail, é;2;4\n',
        'sep=;\nname;n;rate\nred fox;1;0.50\n5" nail, é;2;4\n',
        'name\tn\trate\nred fox \t 1\t0.50\n5" nail, é\t2\t4\n',
        ' name , n\xa0, "rate" \nred fox  , 1 , 0.50\n  "5"" nail, é" ,2,4 ',
        '{"name": "red fox", "n": 1, "rate": 0.50}\n\n{"rate": 4, "n": 2, "name": "5\\" nail, é"}\n',
    ],
)
def test_tables_as_people_save_them(folder, text):
    folder.write("t.csv", text)
    assert folder.points('table = "t.csv"') == (("name", "n", "rate"), POINTS)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("My runs\n" + CLEAN, 1, "title"),
        ("Runs\n" + CLEAN, 2, "If line 1 is a title"),
        ("Runs,,\n" + CLEAN, 2, "If line 1 is a title"),
        ("Runs\na;b\n1;2\n", 1, "title"),
        ("1,2\n3,4\n", 1, "must name the columns"),
        ("durée,n\n1,2\n", 1, "unaccented"),
        ("PATH\n1\n", 1, "use env"),
        ("a,a\n1,2\n", 1, "two columns"),
        (",a\n0,5\n", 2, "no name"),
        ('a,b\n"x\ny",2\n3\n', 4, "missing cells"),
        ('a,b\n1,2\n"x,2\n3,4\n', 3, "quote"),
        ("a;b\n1;2\n2;0,5\n", 3, "decimal comma"),
        ("a,b\n1,2\n\n1,2\n", 4, "repeats line 2"),
        ("a,b\n1,2\na,b\n3,4\n", 3, "header is repeated"),
        ("a,b\nx,2\ny,3\nTotal,5\n", 4, "totals"),
        ("a,b\n1," + "x" * 110_000, 2, "input file"),
        ("", 1, "empty"),
        ("a\né\n".encode("cp1252"), 2, "UTF-8"),
        ("a\n1\n".encode("utf-16"), 1, "UTF-8"),
        ("a\n1\n".encode("utf-16-le"), 1, "UTF-8"),
        ('{"a": 1}\n{"b": 1}\n', 2, "same keys"),
        ('{"a": 1}\n{"a": \n', 2, "one whole object"),
        ('[{"a": 1}]', 1, "JSON list"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_doubtful_tables_are_explained(folder, content, line, words):
    folder.write("t.csv", content)
    message = folder.refusal(folder.points, 'table = "t.csv"')
    assert message.startswith(f"t.csv:{line}: ")
    assert words in message


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        ("4 0.5 -1e-3", "iff"),
        ("7 007", "ss"),
        ("12_34 1", "ss"),
        ("1 nan", "ss"),
        ("true false", "bb"),
        ("true 1", "ss"),
    ],
)
def test_a_column_is_typed_as_a_whole(cells, tags):
    assert inferred(cells.split()) == [tag + cell for tag, cell in zip(tags, cells.split(), strict=True)]


def test_only_a_generated_table_may_have_no_rows(folder):
    folder.write("t.csv", "x\n")
    assert "no rows" in folder.refusal(folder.points, 'table = "t.csv"')
    spec, step = folder.step('table = "@gen/t.csv"', top='steps.gen.run = "true"')
    folder.write("exp.results/gen/t.csv", "x\n")
    assert sweep_points(spec, step, folder.results).points == []
    assert not any("t.csv" in key for key in spec.snapshot.reads)


def test_rows_know_their_lines():
    header, rows = read_rows('{"host": "a"}\n\n{"host": "b", "size": 3}\n', "-")
    assert (header, [(cells, rows.line) for cells in rows]) == (["host", "size"], [(["a", ""], 1), (["b", "3"], 3)])


CELLS = st.text(' \t\n",;|xé\\', max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS).filter(any), max_size=4), st.sampled_from(",;\t|"))
def test_quoted_cells_come_back_exactly(rows, delimiter):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows([("a", "b"), *rows])
    header, found = read_rows(file.getvalue(), "t")
    assert (header, [tuple(cells) for cells in found]) == (["a", "b"], rows)
