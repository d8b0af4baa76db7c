"""A DataFrame as a list of dicts, which a run can store."""

from typing import Any

from roost.spec.literals import shown


def frame_records(frame: Any) -> list[dict[str, Any]]:
    """An index that has no name goes under the name "", as in the frame's CSV file. Raises ValueError."""
    if not hasattr(frame, "index"):
        return list(frame.to_dicts())  # Polars
    index = frame.index
    if frame.columns.nlevels > 1 or (index.nlevels > 1 and None in index.names):
        raise ValueError("a DataFrame's columns need one name each. Flatten its columns, and name its index's levels.")
    levels = [(name, index.get_level_values(place)) for place, name in enumerate(index.names)]
    columns: dict[str, list[Any]] = {}
    for label, values in [*(level for level in levels if level[0] not in frame.columns), *frame.items()]:
        name = "" if label is None else str(label)
        if name in columns:
            raise ValueError(f"two columns are named {shown(name)}. Rename one.")
        columns[name] = _cells(values)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _cells(values: Any) -> list[Any]:
    cells = values.tolist()
    if str(values.dtype).lower() in ("float16", "float32"):  # or 0.1 would become 0.10000000149011612
        cells = [float(str(cell)) for cell in values.to_numpy(str(values.dtype).lower(), na_value=float("nan"))]
    return [None if is_gap else cell for cell, is_gap in zip(cells, values.isna().tolist(), strict=True)]
