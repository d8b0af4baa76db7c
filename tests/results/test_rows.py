import pytest

from roost import Rows


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([1, 2], "int64"),
        ([2**60 + 1, None], "Int64"),
        ([2**63 + 1, None], "UInt64"),
        ([2**63 + 1, -1], "object"),
        ([2**64 + 1, None], "object"),
        ([2**60 + 1, 0.5], "object"),
        ([1, 0.5], "float64"),
        ([False, None], "boolean"),
        ([[1], [2]], "object"),
    ],
)
def test_a_frame_loses_nothing(cells, dtype):
    column = Rows(["x"], [{"x": cell} for cell in cells]).to_pandas()["x"]
    assert str(column.dtype) == dtype
    assert column.isna().tolist() == [cell is None for cell in cells]
    assert column.dropna().tolist() == [cell for cell in cells if cell is not None]


def test_a_frame_without_rows_or_without_columns():
    assert (Rows(["x"], []).to_pandas().shape, Rows([], [{}]).to_pandas().shape) == ((0, 1), (1, 0))
