"""`roost data`: the catalogue of datasets."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roost.errors import RoostError
from roost.humanize import counted

if TYPE_CHECKING:
    from roost.spec.tables.options import TableOptions
    from roost.store.catalog import Catalog

_ABOUT = """\
The catalogue says which hosts hold each file of a dataset. A step with dataset = "NAME"
runs each task on a host that holds its files."""
_ADD = """\
Add the rows of a table (text, .xlsx or .parquet) to a dataset. Adding them again changes nothing.

columns:
  host, path   where a copy is; the path is absolute
  size         optional, in bytes
  name         optional; rows with one name are replicas (default: the path)
  url          optional; read when no host with a copy is left

examples:
  roost data add muons files.csv
  sqlite3 -csv -header site.db 'select host, path from files' | roost data add muons -"""
_SCAN = """\
Add the files that match a glob. Files on different hosts are replicas only if their names and contents match.
Scanning again updates changed files, and drops those that have gone.

examples:
  roost data scan muons '/data/muons/*.root'
  roost data scan muons '/data/**/*.root' --pool"""
_LS = """\
List the datasets, or one dataset's files and each host's share of them.

examples:
  roost data ls
  roost data ls muons --json"""
_RM = """\
Forget a dataset. Its files are left alone.

example:
  roost data rm muons"""


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _number_or_text(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


_TABLE_FLAGS: dict[str, tuple[str, Callable[[str], object], str]] = {
    "header": ("LINE", _number_or_text, "the line that names the columns"),
    "names": ("A,B", _words, "the columns of a table that has no header"),
    "skip": ("LINES", lambda text: list(map(_number_or_text, _words(text))), "lines that aren't rows, like 2,40"),
    "comment": ("MARK", str, "what starts a comment line"),
    "separator": ("MARK", str, "what separates cells"),
    "use": ("A,B", _words, "the only columns to read"),
    "rename": ("OLD=NEW,...", lambda text: dict(word.rpartition("=")[::2] for word in _words(text)), "new names"),
    "encoding": ("NAME", str, "of a text file that isn't UTF-8"),
    "sheet": ("NAME", _number_or_text, "a workbook's sheet"),
}


def register(subparsers: argparse._SubParsersAction[Any]) -> None:
    def common(parser: argparse.ArgumentParser, default: str | None) -> None:
        where = "the catalogue (default: $ROOST_CATALOG, else one in your data folder)"
        parser.add_argument("--catalog", metavar="FILE", default=default, help=where)

    def verb(name: str, summary: str, text: str, handler: Callable[[argparse.Namespace], int]) -> Any:
        parser = verbs.add_parser(name, help=summary, description=text, formatter_class=raw)
        parser.add_argument("name", metavar="NAME", nargs="?" if name == "ls" else None, help="the dataset")
        common(parser, argparse.SUPPRESS)  # or it would undo one given before the verb
        parser.set_defaults(handler=handler)
        return parser

    raw = argparse.RawDescriptionHelpFormatter
    data = subparsers.add_parser("data", help="catalogue datasets", description=_ABOUT, formatter_class=raw)
    common(data, None)
    verbs = data.add_subparsers(dest="data_verb", metavar="VERB", required=True)
    add = verb("add", "add files from a table", _ADD, _add)
    add.add_argument("table", metavar="TABLE", help="a file, or - for standard input")
    for flag, (metavar, convert, about) in _TABLE_FLAGS.items():
        add.add_argument(f"--{flag}", metavar=metavar, type=convert, help=about)
    scan = verb("scan", "add files that match a glob", _SCAN, _scan)
    scan.add_argument("glob", metavar="GLOB", help="in quotes; ** matches any depth")
    scan.add_argument("--pool", action="store_true", help="look on every host of the pool, not on this machine")
    ls = verb("ls", "list datasets, or one's files and hosts", _LS, _ls)
    ls.add_argument("--json", action="store_true", help="print JSON")
    verb("rm", "forget a dataset", _RM, _rm)


def _catalog(arguments: argparse.Namespace) -> Catalog:
    from roost.store.catalog import Catalog, default_path

    return Catalog(arguments.catalog or default_path())


def _add(arguments: argparse.Namespace) -> int:
    from roost.catalog.rows import COLUMNS, BadRow, add_rows, columns_of
    from roost.spec.tables.model import Reading
    from roost.spec.tables.reader import sheet_of, texts_in, unpacked

    piped = arguments.table == "-"
    label = "standard input" if piped else arguments.table
    reading = Reading(label, _table_options(arguments), "files")
    try:
        contents = unpacked(sys.stdin.buffer.read() if piped else Path(label).read_bytes(), reading)
    except OSError as error:
        raise RoostError(f"Can't read {label}: {error.strerror}.") from error
    table = texts_in(sheet_of(contents, reading), reading)
    del contents
    names = columns_of(table.names, reading)
    if unknown := [name for name in table.names if name.lower() not in COLUMNS]:
        print(f"{label}: ignoring {', '.join(unknown)}; only {', '.join(COLUMNS)} are read.", file=sys.stderr)
    rows = (dict(zip(names, row, strict=True)) for row in zip(*map(_drained, table.columns), strict=True))
    with _catalog(arguments) as catalog:
        try:
            change = add_rows(catalog, arguments.name, rows)
        except BadRow as error:
            raise reading.error(table.lines[error.number - 1], error.problem) from None
        _report(catalog, arguments.name, change)
    return 0


def _drained(cells: list[str]) -> Iterator[str]:
    """Each cell is freed once it has been used."""
    cells.reverse()
    while cells:
        yield cells.pop()


def _table_options(arguments: argparse.Namespace) -> TableOptions:
    """The flags are the keys of a step's `table`, and are checked as those are."""
    from roost.spec.source import Invalid
    from roost.spec.tables.options import TABLE

    given = {key: getattr(arguments, key) for key in _TABLE_FLAGS if getattr(arguments, key) is not None}
    try:
        options: TableOptions = TABLE.read({"file": arguments.table, **given}, ())[1]
    except Invalid as error:
        raise RoostError(f"--{error.path[0]}: {error.problem}") from None
    return options


def _scan(arguments: argparse.Namespace) -> int:
    from roost.catalog.scans import add_scan
    from roost.control.scanning import scan_files

    found, pattern = scan_files(arguments.glob, arguments.pool)
    with _catalog(arguments) as catalog:
        _report(catalog, arguments.name, add_scan(catalog, arguments.name, found, pattern))
    return 0


def _ls(arguments: argparse.Namespace) -> int:
    with _catalog(arguments) as catalog:
        if arguments.name is not None:
            _list_files(catalog, arguments.name, arguments.json)
        elif arguments.json:
            _print(_json_list(dataset._asdict() for dataset in catalog.datasets()))
        elif datasets := catalog.datasets():
            _print(_table(("dataset", "files", "bytes", "hosts"), datasets))
        else:
            print(f"There are no datasets in {catalog.path}. Make one with `roost data add` or `roost data scan`.")
    return 0


def _list_files(catalog: Catalog, name: str, as_json: bool) -> None:
    files, hosts = catalog.files(name), catalog.hosts(name)
    if as_json:
        print(f'{{"name": {json.dumps(name)}, "hosts": {json.dumps([host._asdict() for host in hosts])}, "files":')
        _print(_json_list(file._asdict() for file in files))
        print("}")
    else:
        rows = [(file.name, file.size, " ".join(file.replicas)) for file in files]
        _print(_table(("file", "bytes", "hosts"), rows))
        print()
        _print(_table(("host", "files", "bytes"), hosts))  # last, so that it stays on the screen


def _rm(arguments: argparse.Namespace) -> int:
    with _catalog(arguments) as catalog:
        catalog.remove(arguments.name)
    print(f"Forgot {arguments.name}. Its files are untouched.")
    return 0


def _report(catalog: Catalog, name: str, change: int) -> None:
    files, hosts = catalog.counts(name)
    print(f"{name}: {counted(files, 'file')} ({change:+,}) on {counted(hosts, 'host')}")


def _table(header: Sequence[str], rows: Sequence[Sequence[str | int | None]]) -> Iterator[str]:
    """Aligned lines: text to the left, and numbers to the right."""
    columns = []
    for place, title in enumerate(header):
        cells = [row[place] for row in rows]
        is_text = bool(cells) and isinstance(cells[0], str)
        texts = [title, *("?" if cell is None else str(cell) if is_text else f"{cell:,}" for cell in cells)]
        width = max(map(len, texts))
        columns.append([text.ljust(width) if is_text else text.rjust(width) for text in texts])
    return ("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _json_list(objects: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    """The lines of a JSON list, made in batches so that a long one needn't fit in memory twice."""
    remaining = iter(objects)
    before = "["
    while batch := list(islice(remaining, 500)):
        yield before + json.dumps(batch)[1:-1]
        before = ","
    yield "[]" if before == "[" else "]"


def _print(lines: Iterable[str]) -> None:
    sys.stdout.writelines(line + "\n" for line in lines)
