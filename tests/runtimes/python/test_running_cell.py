"""In a real kernel, and in IPython's own shell."""

import pytest

from tests.support import PYTHON, SEGFAULT, crashtriage, latest_crash

NOTEBOOK = f"""
import sys
from jupyter_client.manager import start_new_kernel

manager, client = start_new_kernel()
client.execute_interactive("batch = 1")
client.execute("{SEGFAULT}\\nprint(batch)")
manager.provisioner.process.wait()
"""


@pytest.mark.wheels
def test_a_notebooks_cell(tmp_path):
    environment = {"JPY_SESSION_NAME": "/srv/train.ipynb", "IPYTHONDIR": str(tmp_path)}
    crashtriage("run", "--", PYTHON, "-c", NOTEBOOK, env=environment, timeout=300)
    assert latest_crash()["test"] == f"Cell In[2] of train.ipynb: {SEGFAULT}"


@pytest.mark.wheels
def test_a_test_that_a_cell_runs_goes_before_the_cell(tmp_path):
    (tmp_path / "test_it.py").write_text(f"def test_it():\n    {SEGFAULT}\n")
    shell = [PYTHON, "-m", "IPython", "-c", "import pytest; pytest.main(['test_it.py'])"]
    crashtriage("run", "--", *shell, env={"IPYTHONDIR": str(tmp_path)}, cwd=tmp_path)
    assert latest_crash()["test"] == "test_it.py::test_it"
