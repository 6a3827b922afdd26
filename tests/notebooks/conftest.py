import shutil
from pathlib import Path

import pytest

from support.recordings import ON_HOST

EXAMPLES = Path(__file__).parents[2] / "notebooks"


@pytest.fixture
def examples(tmp_path):
    """A copy of the example notebooks, as a clone has them."""
    folder = tmp_path / "examples"
    made_by_use = shutil.ignore_patterns(".*", "nodes", "scripts", "workflows", "*.out.ipynb")
    shutil.copytree(EXAMPLES, folder, ignore=made_by_use)
    (folder / "jupyter-agent.toml").write_text(ON_HOST)
    return folder
