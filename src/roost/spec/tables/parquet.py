"""Parquet files."""

from decimal import Decimal
from typing import Any, NamedTuple

from roost.common.values import printed_number
from roost.spec.limits import MAX_CELLS, MAX_TABLE_BYTES
from roost.spec.tables.model import Body, Reading, Sheet
from roost.spec.tables.naming import tidy_name
from roost.spec.tables.records import TEXT_KEYS, cell_value

_UNNAMED_INDEX = "__index_level_0__"
_BATCH = 1024  # rows; few, since each may be a copy of one long value


class Columns(NamedTuple):
    names: list[str]
    values: list[list[str]]


def parquet_columns(data: bytes, reading: Reading) -> Columns:
    reading.refuse_keys("a Parquet file", *TEXT_KEYS, "comment", "encoding", "sheet")
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise reading.error(0, "Parquet needs pyarrow: pip install pyarrow") from None
    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        facts = file.metadata
        reading.check_size(facts.num_rows)
        size = sum(facts.row_group(group).total_byte_size for group in range(facts.num_row_groups))
        _check_unpacked(size, facts.num_rows * facts.num_columns, reading)
        return _read(file, reading)
    except (pyarrow.ArrowException, OSError) as error:
        raise reading.error(0, f"this Parquet file can't be read ({error}). Save it again.") from None


def parquet_sheet(columns: Columns, reading: Reading) -> Sheet:
    skipped = set(reading.options.skip)
    lines = [row for row in range(1, len(columns.values[0]) + 1) if row not in skipped]
    return Sheet(
        columns.names, 0, lambda: Body([[column[row - 1] for row in lines] for column in columns.values], lines), True
    )


def _check_unpacked(size: int, cells: int, reading: Reading) -> None:
    if size > MAX_TABLE_BYTES or cells > MAX_CELLS:
        limit = f"{MAX_TABLE_BYTES >> 20:,} MiB or {MAX_CELLS:,} cells"
        raise reading.error(0, f"the file unpacks to more than the limit of {limit}. Split it.")


def _read(file: Any, reading: Reading) -> Columns:
    stored = file.schema_arrow.names
    if not stored:
        raise reading.error(0, "the table has no columns.")
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    places = sorted(range(len(stored)), key=lambda place: stored[place] not in index)  # pandas stores its index last
    names = ["" if stored[place] == _UNNAMED_INDEX else stored[place] for place in places]
    values: list[list[str]] = [[] for _ in places]
    size = 0
    for batch in file.iter_batches(_BATCH):
        size += batch.nbytes
        _check_unpacked(size, 0, reading)
        for name, place, column in zip(names, places, values, strict=True):
            column += _values(name, batch.column(place), reading) if _is_wanted(name, reading) else [""] * len(batch)
    return Columns(names, values)


def _is_wanted(name: str, reading: Reading) -> bool:
    """A column that `use` leaves out may hold what no task could be given."""
    options = reading.options
    return not options.use or not name or not {name, tidy_name(name)}.isdisjoint([*options.use, *options.rename])


def _values(name: str, array: Any, reading: Reading) -> list[str]:
    if str(array.type) == "float":  # 32 bits, whose 0.1 would become 0.10000000149011612
        array = array.cast("string").cast("double")
    try:
        return [_value(thing) for thing in array.to_pylist()]
    except (ValueError, OverflowError) as error:
        raise reading.error(0, f"{name}: {str(error).rstrip('.')}.", "Or leave the column out with use.") from None


def _value(thing: Any) -> str:
    return (isinstance(thing, Decimal) and printed_number(f"{thing:f}")) or cell_value(thing)
