"""Each page's examples, run in order in the demo's project. The model's replies are scripted."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from jupyter_agent.project.settings import Settings
from jupyter_agent.testing import ScriptedModel
from support.kernels import Kernel
from support.pages import CHECKOUT, PAGES, examples

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "page", [each for each in PAGES if examples(each)], ids=lambda page: page.name
)
def test_examples_work(page, root, bubblewrap, monkeypatch):
    shutil.copytree(CHECKOUT / "notebooks", root, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with (
        ScriptedModel(default="A scripted reply.") as model,
        # Nobody is there to approve the prompts that the demo has recordings of.
        Kernel(root, model.environ | {"JUPYTER_AGENT_ALLOW": "recorded"}) as kernel,
    ):
        for language, code in examples(page):
            match language:
                case "python":
                    kernel.run(code, person=False)
                case "sh":
                    done = subprocess.run(
                        ["bash", "-euo", "pipefail", "-c", code],
                        env=os.environ | model.environ,
                        stdin=subprocess.DEVNULL,
                        capture_output=True,
                        text=True,
                    )
                    assert done.returncode == 0, code + done.stdout + done.stderr
                case "toml":
                    Settings.model_validate(tomllib.loads(code))
                case "json":
                    json.loads(code)
                case _:
                    pytest.fail(f"Nothing runs `{language}`: mark it as not run.\n{code}")
    assert not model.rejections
