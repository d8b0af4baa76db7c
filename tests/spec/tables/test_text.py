import csv
import io
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.common.values import values_in
from roost.spec.points.sweep import sweep_points
from roost.spec.tables.model import Reading
from roost.spec.tables.options import TableOptions
from roost.spec.tables.reader import sheet_of, texts_in

CLEAN = 'name,n,rate\nred fox,1,0.50\n"5"" nail, é",2,4\n'
POINTS = ["n=i1\0name=sred fox\0rate=f0.50", 'n=i2\0name=s5" nail, é\0rate=i4']


def key(options=""):
    return f'table = {{ file = "t.csv"{", " if options else ""}{options} }}'


def read(folder, content, options=""):
    """The names, and each row's values."""
    folder.write("t.csv", content)
    names, points = folder.points(key(options))
    return [" ".join(names), *("|".join(values_in(point)[name] for name in names) for point in points)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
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
        "Runs\n" + CLEAN,
        "My runs,,\nExported in May,,\n,,\n" + CLEAN,
        "Date:,2024-05-01\n" + CLEAN,
        '# a 5" nail\n#\n## more\n' + CLEAN,
        "# notes\n# " + CLEAN,
        "#" + CLEAN,
        'Runs, May\nname\tn\trate\nred fox\t1\t0.50\n5" nail, é\t2\t4\n',
        '#,name,n,rate\n1,red fox,1,0.50\n2,"5"" nail, é",2,4\n',
        'Unnamed: 0,name,n,rate\n0,red fox,1,0.50\n1,"5"" nail, é",2,4\n',
        '"name" "n" "rate"\n"1" "red fox" 1 0.50\n"2" "5\\" nail, é" 2 4\n',
        'Some runs from May\n name  n rate\n"red fox" 1 0.50\n"5"" nail, é"   2  4\n',
    ],
    ids=lambda content: ascii(content)[:24],
)
def test_tables_as_people_save_them(folder, content):
    folder.write("t.csv", content)
    assert folder.points('table = "t.csv"') == (("name", "n", "rate"), POINTS)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("Sample ID,learning-rate,dose (mg),a.b\nA,1,2,3", ["Sample_ID learning_rate dose_mg a_b", "sA|i1|i2|i3"]),
        (",n\nliver,1\nlung,2", ["row n", "sliver|i1", "slung|i2"]),
        (",n\n0,1\n7,2", ["row n", "i0|i1", "i7|i2"]),
        ("n\tm\nliver\t1\t2\nlung\t3\t4", ["row n m", "sliver|i1|i2", "slung|i3|i4"]),
        ('"x"\n"1" 5\n"2" 6', ["x", "i5", "i6"]),
        ("a\tb\tc\nx\ty\nu\t\tw", ["a b c", "sx|sy|n", "su|s|sw"]),
        ("a,b,c\nx,1\nu,2,3", ["a b c", "sx|i1|n", "su|i2|i3"]),
        ("# a b\n1.0e+00 2.5e+00", ["a b", "f1.0e+00|f2.5e+00"]),
        ("#SampleID\tsite\nA\tgut", ["SampleID site", "sA|sgut"]),
        ("# fill in a line for each\nsample\nA", ["sample", "sA"]),
        ("Sample ID\nA\nB", ["Sample_ID", "sA", "sB"]),
        ("My seeds\nseed\n1\n2", ["seed", "i1", "i2"]),
        ("Runs\nn rho\n1 2\n3 4", ["n rho", "i1|i2", "i3|i4"]),
        ("Runs\nname;site\nA;gut", ["name site", "sA|sgut"]),
        ("Runs\na|b\n1|2", ["a b", "i1|i2"]),
        # These were read before titles, comments and blanks were, and must stay as they were.
        ("file\nmy run.txt\nyour run.txt", ["file", "smy run.txt", "syour run.txt"]),
        ("args\n-n 1\n-n 2\n-n 3", ["args", "s-n 1", "s-n 2", "s-n 3"]),
        ("command\nls|wc\ncd a; ls", ["command", "sls|wc", "scd a; ls"]),
        ("colour,n\n#ff0000,1\n#00FF00,2", ["colour n", "s#ff0000|i1", "s#00FF00|i2"]),
        ('tag,n\n"#1",1\n"a\n#b",2', ["tag n", "s#1|i1", "sa\n#b|i2"]),
        ("name,depth\nbase,auto\nb,2", ["name depth", "sbase|sauto", "sb|s2"]),
        ("fq1,fq2\na_1.fq,a_2.fq", ["fq1 fq2", "sa_1.fq|sa_2.fq"]),
        ("fq1\nS01", ["fq1", "sS01"]),
        ("sample,control\nA,control", ["sample control", "sA|scontrol"]),
        ("run,size\nS01,small\nS02,2", ["run size", "sS01|ssmall", "sS02|s2"]),
        ("x1,x2\n1,2", ["x1 x2", "i1|i2"]),
        ("md5,sha256\n9b1c77,a3f9c2e1", ["md5 sha256", "s9b1c77|sa3f9c2e1"]),
        ("city,n\nOslo,1\nNew York,", ["city n", "sOslo|i1", "sNew York|n"]),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_headers_and_rows(folder, content, rows):
    assert read(folder, content) == rows


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("4 0.5 -1e-3", "i4 f0.5 f-1e-3"),
        ("1e5 2e6", "f1e5 f2e6"),
        ("2 NA  nan NaN #N/A", "i2 nNA n nnan nNaN n#N/A"),
        ("true  FALSE NA", "btrue n bFALSE nNA"),
        ("1 Inf -inf", "i1 fInf f-inf"),
        ("US NA ", "sUS sNA s"),
        ("NA NA", "sNA sNA"),
        ("7 007 NA", "s7 s007 sNA"),
        ("12_34 1", "s12_34 s1"),
        ("1 true", "s1 strue"),
        ("1A2 1E2", "s1A2 s1E2"),
    ],
)
def test_a_column_is_typed_as_a_whole(folder, cells, values):
    content = "i,x\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells.split(" "), 2))
    assert [row.partition("|")[2] for row in read(folder, content)[1:]] == values.split()


@pytest.mark.parametrize(
    ("content", "line", "mend", "rows"),
    [
        ("a,b\nx,1\n#y,2\nz,3", 3, 'comment = "#"', ["a b", "sx|i1", "sz|i3"]),
        ("a\tb\n#y\t2", 2, 'comment = ""', ["a b", "s#y|i2"]),
        (',a\n0,5\n# "6\n2,7', 3, 'comment = "#"', ["a", "i5", "i7"]),
        ("#a,b\nx,y\n#u,v", 3, 'comment = "#"', ["a b", "sx|sy"]),
        ("# a,b\nx,y\nu,v", 1, "header = 1", ["a b", "sx|sy", "su|sv"]),
        ("# my runs\nn rho\n1 2", 1, "header = 2", ["n rho", "i1|i2"]),
        ("Runs,May\nname,n\nA,1", 2, "header = 2", ["name n", "sA|i1"]),
        ("Runs\nName,Site\nA,gut", 2, "header = 2", ["Name Site", "sA|sgut"]),
        ("My list\n\nsample\nA", 1, "header = 3", ["sample", "sA"]),
        ("author\nSmith, J\nDoe, A", 2, 'separator = ""', ["author", "sSmith, J", "sDoe, A"]),
        ("file name\nmy run.txt\nb.txt", 3, 'separator = ""', ["file_name", "smy run.txt", "sb.txt"]),
        ("SRR01\nSRR02", 1, 'names = ["id"]', ["id", "sSRR01", "sSRR02"]),
        ("SRR0001\nERR992", 1, 'names = ["id"]', ["id", "sSRR0001", "sERR992"]),
        ("a.fq\nmy b.fq", 1, 'names = ["id"]', ["id", "sa.fq", "smy b.fq"]),
        ("/data/a\n/data/b", 1, 'names = ["id"]', ["id", "s/data/a", "s/data/b"]),
        ("-3 3\n-2 2", 1, 'names = ["name1", "name2"]', ["name1 name2", "i-3|i3", "i-2|i2"]),
        ("A, gut\nB, gut", 1, 'names = ["name1", "name2"]', ["name1 name2", "sA|sgut", "sB|sgut"]),
        ("t,m\ns,kg\n1,2", 2, "skip = [2]", ["t m", "i1|i2"]),
        ("name\tarea\n-\tm2\nA\t2", 2, "skip = [2]", ["name area", "sA|i2"]),
        ("name,dose\n,(mg/L)\nA,2\nB,NA", 2, "skip = [2]", ["name dose", "sA|i2", "sB|nNA"]),
        ("a,b\nx,few\ny,2", 2, 'types = { b = "text" }', ["a b", "sx|sfew", "sy|s2"]),
        ("| a | b |\n|---|---|\n| x | y |", 2, "skip = [2]", ["a b", "sx|sy"]),
        ("a\tb\nx\ty\nPreliminary", 3, "skip = [3]", ["a b", "sx|sy"]),
        ("a b\n1 2\nsee notes", 3, "skip = [3]", ["a b", "i1|i2"]),
        ("a b\nx 2\nSource: Ann", 3, "skip = [3]", ["a b", "sx|i2"]),
        ("Runs of 2024\na b\nx y\nu v", 1, "header = 2", ["a b", "sx|sy", "su|sv"]),
        ("a b\n1 2\n3", 3, "skip = [3]", ["a b", "i1|i2"]),
        ("a,b\nx,1\nSource: the lab,", 3, "skip = [3]", ["a b", "sx|i1"]),
        ("a,b\n1,2\nPreliminary,", 3, "skip = [3]", ["a b", "i1|i2"]),
        ("a,b\nx,1\ny,2\n,\nPreliminary,", 5, "skip = [5]", ["a b", "sx|i1", "sy|i2"]),
        ("a,b,c\nx,y,z\nMeasured by Ann, in May", 3, "skip = [3]", ["a b c", "sx|sy|sz"]),
        ("a,b\n1,2\na,b\n3,4", 3, "skip = [3]", ["a b", "i1|i2", "i3|i4"]),
        ("a,b\nx,2\ny,3\nTotal,5", 4, "skip = [4]", ["a b", "sx|i2", "sy|i3"]),
        ("well\n1E2\n3E10", 2, 'types = { well = "text" }', ["well", "s1E2", "s3E10"]),
        ("hash\n512\n4417e29", 3, 'types = { hash = "number" }', ["hash", "i512", "f4417e29"]),
        ("a;b\n1;2\n2;0,5\n3;NA", 3, 'decimal = ","', ["a b", "i1|i2", "i2|f0.5", "i3|nNA"]),
        ("PATH,n\nd,1", 1, 'rename = { PATH = "path" }', ["path n", "sd|i1"]),
        ("durée,n\n1,2", 1, 'rename = { "durée" = "duree" }', ["duree n", "i1|i2"]),
        ("a b,a-b\n1,2", 1, 'rename = { "a-b" = "a_b_2" }', ["a_b a_b_2", "i1|i2"]),
        ("a,,b\n1,x,2", 2, 'use = ["a", "b"]', ["a b", "i1|i2"]),
        ("a\né\n".encode("cp1252"), 2, 'encoding = "cp1252"', ["a", "sé"]),
        ("a\n1\n".encode("utf-16-le"), 1, 'encoding = "utf-16-le"', ["a", "i1"]),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_doubt_is_settled_by_the_key_that_its_message_shows(folder, content, line, mend, rows):
    message = folder.refusal(read, folder, content)
    assert message.startswith(f"t.csv:{line}: ")
    assert mend in message
    assert 'table = { file = "t.csv", ... }' in message
    assert read(folder, content, mend) == rows


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("a -x 1 -y\nb -z", 'names = ["job", "args"]', ["job args", "sa|s-x 1 -y", "sb|s-z"]),
        ("# jobs to run\n-a 1,2 | b\n-c", 'names = "args"', ["args", "s-a 1,2 | b", "s-c"]),
        ("2019,2020\n1,2", 'header = 1, names = ["old", "new"]', ["old new", "i1|i2"]),
        ("% made by hand\na:b\n% no\n1:2", 'comment = "%", separator = ":"', ["a b", "i1|i2"]),
        ("_x,a b,c,c,d\n1,2,3,4,5", 'use = ["d", "y"], rename = { a_b = "y" }', ["d y", "i5|i2"]),
        (",a\n0,5\n1,5", 'use = ["row", "a"]', ["row a", "i0|i5", "i1|i5"]),
        (
            "a,b,c\n1,007,yes\n,NA,0",
            'types = { a = "text", b = "number", c = "boolean" }',
            ["a b c", "s1|i007|btrue", "s|nNA|bfalse"],
        ),
        (
            '{"a b": 1}\n// no\n{"a b": 2}\n{',
            'comment = "//", skip = 4, types = { "a b" = "text" }',
            ["a_b", "s1", "s2"],
        ),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_keys(folder, content, options, rows):
    assert read(folder, content, options) == rows


@pytest.mark.parametrize(
    ("content", "options", "place", "words"),
    [
        ("a,a\n1,2\n", "", "t.csv:1", "two columns"),
        ("a,b\n1,0,5\n2,0,7\n", "", "t.csv:2", "no name"),
        ("a,b\nx,y\nu,v,w\np,q,r", "", "t.csv:3", "no name"),
        ("name n\nred fox 1\nblue jay 2", "", "t.csv:2", "no name"),
        ('a,b\n"x\ny",2\n3\n', "", "t.csv:4", "missing cells"),
        ('a,b\n1,2\n"x,2\n3,4\n', "", "t.csv:3", "quote"),
        ("a,b\n1,2\n\n1,2\n", "", "t.csv:4", "repeats line 2"),
        ("a,b\n1," + "x" * 110_000, "", "t.csv:2", "input file"),
        ("", "", "t.csv:1", "empty"),
        (b"\x1f\x8b\x08", "", "t.csv", "compressed"),
        ('{"a": 1}\n{"b": 1}\n', "", "t.csv:2", "same keys"),
        ('{"a": 1}\n{"a": \n', "", "t.csv:2", "one whole object"),
        ('[{"a": 1}]', "", "t.csv:1", "JSON list"),
        ('{"a": 1}', 'decimal = ","', "t.csv", "means nothing for JSON Lines"),
        ("a\n1", "skip = [3]", "t.csv", "no line 3"),
        ("\na\n1", "header = 1", "t.csv:1", "blank"),
        ("sample\n1", 'use = "smaple"', "t.csv:1", "Did you mean 'sample'?"),
        ("a\n1\nx", 'types = { a = "number" }', "t.csv:3", '"x" isn\'t a number'),
        ("a;b\n1.234;0,5", 'decimal = ","', "t.csv:2", "has a point"),
        ("a,b\n1,2", 'names = ["a", "b"]', "t.csv:1", "header is repeated"),
        ("1 2 3", 'names = ["a", "b"]', "t.csv:1", "no name"),
        ("1,2", 'names = ["a", "b", "c"]', "t.csv:1", "names has 3"),
        ("#1,2\n3,4", 'names = ["a", "b"]', "t.csv:1", "comment"),
        ("a\n1", 'encoding = "rot13"', "exp.toml:2", "no encoding"),
        ("a\n1", "heder = 1", "exp.toml:2", "Did you mean 'header'?"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_bad_tables_are_explained(folder, content, options, place, words):
    message = folder.refusal(read, folder, content, options)
    assert message.startswith(f"{place}: ")
    assert words in message


def test_python_is_not_given_dressed_numbers_unasked(folder):
    folder.write("t.csv", "i,share\n1,NA\n2,5%\n")
    call = "\nrun = { call = 'm.py:f' }"
    message = folder.refusal(folder.texts, key() + call, "share")
    assert message.startswith('t.csv:3: share: "5%"')
    mend = re.search(r"types = \{.*?\}", message)[0]
    assert tomllib.loads(mend) == {"types": {"share": "text"}}
    assert folder.texts(key(mend) + call, "share") == ["NA", "5%"]


def test_only_a_generated_table_may_have_no_rows(folder):
    folder.write("t.csv", "x\n")
    assert "no rows" in folder.refusal(folder.points, 'table = "t.csv"')
    spec, step = folder.step('table = "@gen/t.csv"', top='steps.gen.run = "true"')
    folder.write("exp.results/gen/t.csv", "x\n")
    assert sweep_points(spec, step, folder.results).points == []
    assert not any("t.csv" in key for key in spec.snapshot.reads)


CELLS = st.text(' \t\n",;|xé\\#', max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS).filter(any), min_size=1, max_size=4, unique=True), st.sampled_from(",;\t|"))
def test_quoted_cells_come_back_exactly(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL).writerows([("a", "b"), *rows])
    reading = Reading("t", TableOptions(types={"a": "text"}))
    table = texts_in(sheet_of(file.getvalue(), reading), reading)
    assert (table.names, list(zip(*table.columns, strict=True))) == (["a", "b"], rows)
