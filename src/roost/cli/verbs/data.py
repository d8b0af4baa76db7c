"""`roost data`: the catalogue of datasets."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from roost.catalog.rows import COLUMNS, BadRow, add_rows, columns_of
from roost.catalog.scans import add_scan
from roost.cli.flags import TABLE_FLAGS
from roost.errors import RoostError
from roost.humanize import counted
from roost.spec.source import Invalid
from roost.spec.tables.model import Reading
from roost.spec.tables.options import TABLE, TableOptions
from roost.spec.tables.reader import sheet_of, texts_in, unpacked
from roost.store.catalog import Catalog, default_path


def main(options: Namespace) -> int:
    with Catalog(options.catalog or default_path()) as catalog:
        {"add": _add, "scan": _scan, "ls": _ls, "rm": _rm}[options.verb](catalog, options)
    return 0


def _add(catalog: Catalog, options: Namespace) -> None:
    piped = options.table == "-"
    label = "standard input" if piped else options.table
    reading = Reading(label, _table_options(options), "files")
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
    try:
        change = add_rows(catalog, options.name, rows)
    except BadRow as error:
        raise reading.error(table.lines[error.number - 1], error.problem) from None
    _report(catalog, options.name, change)


def _drained(cells: list[str]) -> Iterator[str]:
    """Each cell is freed once it has been used."""
    cells.reverse()
    while cells:
        yield cells.pop()


def _table_options(options: Namespace) -> TableOptions:
    """The flags are the keys of a step's `table`, and are checked as those are."""
    given = {key: getattr(options, key) for key in TABLE_FLAGS if getattr(options, key) is not None}
    try:
        checked: TableOptions = TABLE.read({"file": options.table, **given}, ())[1]
    except Invalid as error:
        raise RoostError(f"--{error.path[0]}: {error.problem}") from None
    return checked


def _scan(catalog: Catalog, options: Namespace) -> None:
    from roost.control.scanning import scan_files

    found, pattern = scan_files(options.glob, options.pool)
    _report(catalog, options.name, add_scan(catalog, options.name, found, pattern))


def _ls(catalog: Catalog, options: Namespace) -> None:
    if options.name is not None:
        _list_files(catalog, options.name, options.json)
    elif options.json:
        _print(_json_list(dataset._asdict() for dataset in catalog.datasets()))
    elif datasets := catalog.datasets():
        _print(_table(("dataset", "files", "bytes", "hosts"), datasets))
    else:
        print(f"There are no datasets in {catalog.path}. Make one with `roost data add` or `roost data scan`.")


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


def _rm(catalog: Catalog, options: Namespace) -> None:
    catalog.remove(options.name)
    print(f"Forgot {options.name}. Its files are untouched.")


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
