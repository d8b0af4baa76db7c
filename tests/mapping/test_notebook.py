"""`roost.map` in a real Jupyter kernel, which is started afresh for each pass over a notebook."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLE = Path(__file__).parents[2] / "examples/notebook/percolation.ipynb"
MORE = [
    """
    class Tally:
        def __init__(self, count):
            self.count = count

    def tally(n):
        return Tally(TRIALS // n)

    print(isinstance(roost.map(tally, pd.DataFrame({"n": [2]}))[0]["value"], Tally))
    """,
    "TRIALS = 10\nprint(roost.map(tally, [{'n': 2}])[0]['value'].count)",
    "roost.map(tally, [{'n': 0}])",
]


def outputs_of(folder, cells_before):
    """Each code cell's. Cells that have run before give the others new numbers and file names."""
    notebook = nbformat.read(EXAMPLE, as_version=4)
    notebook.cells[:0] = [nbformat.v4.new_code_cell("pass") for _ in range(cells_before)]
    notebook.cells += map(nbformat.v4.new_code_cell, MORE)
    client = NotebookClient(notebook, allow_errors=True, resources={"metadata": {"path": folder}})
    client.execute()
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def printed(outputs, stream="stdout"):
    return "".join(output.text for output in outputs if output.get("name") == stream)


def test_the_example_resumes_after_a_restart(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "settings"))
    for cells_before in (0, 2):
        *_, mapped, threshold, instance, edited, [*_, error] = outputs_of(tmp_path, cells_before)
        assert float(printed(threshold)) == pytest.approx(0.593, abs=0.01)
        bar = printed(mapped, "stderr").split("\r")[-1]
        assert bar.startswith("chance: 100%") and "22/22" in bar and "Warning" not in printed(mapped, "stderr")
        assert ("22 from before" in bar) == bool(cells_before)
        assert (printed(instance), printed(edited)) == ("True\n", "5\n")
        assert ("1 from before" in printed(instance, "stderr")) == bool(cells_before)
        assert error.ename == "MapError" and "in tally\n    return Tally(TRIALS // n)\n" in error.evalue
