"""The notebook in samples/ runs in a kernel, on a pretrained model that it downloads."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import firstdiff

NOTEBOOK = Path(__file__).parents[2] / "samples" / "why_did_my_output_change.ipynb"


@pytest.mark.slow
def test_the_notebook_runs_and_shows_its_report(tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), "commit the notebook without its outputs"
    monkeypatch.setenv("PYTHONPATH", str(Path(firstdiff.__file__).parents[1]))
    # The user's own kernels and start-up files must play no part.
    for name in ("JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, tmp_path / "executed.ipynb")
    outputs = [output for cell in cells for output in cell.outputs]
    printed = "".join(output.get("text", "") for output in outputs)
    shown = [output.data for output in outputs if output.output_type == "execute_result"]
    assert "verdict: rounding, passed: True" in printed
    assert "<iframe" in shown[0]["text/html"]
    assert "aten::argmax" in shown[1]["text/plain"]
    # Whether the texts part depends on the processor, but the report must agree with them.
    texts = {line.partition(": ")[2] for line in printed.splitlines() if "The best way" in line}
    assert len(texts) == (2 if "Their logits were" in printed else 1)
