"""The example notebook runs in a real kernel."""

import nbformat
from nbclient import NotebookClient

from compose.bundled import ROOT
from tests.tiny import save_tiny


def test_the_example_notebook_is_stored_bare_and_runs(tmp_path, monkeypatch):
    notebook = nbformat.read(ROOT / "docs" / "examples" / "explore.ipynb", as_version=4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)

    save_tiny(tmp_path / "HuggingFaceTB/SmolLM2-135M", num_hidden_layers=2)  # a folder is found before the hub
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # or the user's own kernel and start-up files would run
        monkeypatch.setenv(name, str(tmp_path / name))
    # As in a command, the collector is spared walking through torch's objects, during the imports and at the end.
    start = ["--IPKernelApp.exec_lines=import gc; gc.set_threshold(100_000)"]
    options = {"extra_arguments": start, "shutdown_kernel": "immediate"}
    NotebookClient(notebook, timeout=600, startup_timeout=600, **options).execute(cwd=str(tmp_path))

    shown = {
        cell.id: output.data for cell in cells for output in cell.outputs if output.output_type == "execute_result"
    }
    assert shown["run"]["text/html"].count("<img") >= 1 and len(shown["run"]["text/plain"].splitlines()) == 2
    assert "over_baseline" in shown["gaps"]["text/html"] and "<th>probe</th>" in shown["items"]["text/html"]
    assert "<th>prediction</th>" in shown["predict"]["text/html"]
