import json
import subprocess
import sys

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.project.templates import Spec, Template
from jupyter_agent.runs import templates
from jupyter_agent.runs.runtimes.base import Probe, Target
from jupyter_agent.runs.runtimes.kernel import Kernel
from support.commands import cli


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")


@pytest.fixture
def settings(home, project):
    def write(text):
        (home / "jupyter-agent.toml").write_text(text)
        project.refresh()

    return write


def python_template(image):
    return f'[templates.python]\nruntime = "docker"\nimage = "{image}"\n'


def test_the_default_is_python_only_where_its_image_is_already_there(
    project, settings, python_image, request, root
):
    settings(python_template("ja-test:absent"))
    assert templates.choose(project).template_id == "host"
    settings(python_template(python_image))
    assert templates.choose(project).template_id == "python"
    request.getfixturevalue("no_engine")
    assert templates.choose(project).template_id == "host"
    assert (root / "jupyter-agent.toml").read_text() == ""


def test_a_named_template_never_falls_back(project, settings, no_engine):
    settings(python_template("lab/stats:3") + "default = true")
    target = templates.choose(project)
    assert target.runtime == "docker"
    with pytest.raises(UserError, match=r"`python` cannot be used now.*does not answer"):
        templates.require_usable(project, target)


def test_the_sdk_is_not_imported_where_no_engine_can_be(root, monkeypatch):
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    code = """
import os, sys
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.runs.templates import choose
access = os.access
os.access = lambda path, *more, **named: not str(path).endswith(".sock") and access(path, *more)
print(choose(ProjectFolder()).template_id, "docker" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "host False\n"


def test_mistakes_get_the_nearest_names(project, settings):
    settings('[specs.big]\nslurm = { partition = "main" }')
    with pytest.raises(UserError, match="Did you mean 'host'"):
        templates.choose(project, "hots")
    with pytest.raises(UserError, match="Did you mean 'big'"):
        templates.choose(project, "host", "bigg")
    with pytest.raises(UserError, match="has no Docker"):
        templates.require_usable(project, templates.choose(project, "python", "big"))
    target = templates.choose(project, "host", "big")
    assert (target.executor, target.runtime) == ("slurm", "host")


def test_relative_paths_start_at_the_root(project, settings, root, monkeypatch):
    (root / ".venv").mkdir()
    monkeypatch.chdir("/")
    settings(
        '[templates.a]\nruntime = "host"\nenvironment = ".venv"\nmounts = ["../ref"]\n'
        '[templates.b]\nruntime = "apptainer"\nimage = "images/b.sif"\n'
    )
    first = templates.choose(project, "a").template
    assert (first.environment, first.mounts) == (f"{root}/.venv", [f"{root.parent}/ref"])
    assert templates.choose(project, "b").template.image == f"{root}/images/b.sif"


def test_a_folder_that_is_no_image_is_refused(settings, call, apptainer_image):
    settings('[templates.b]\nruntime = "apptainer"\nimage = "~"\n')
    result = call("get_container_template", container_template_id="b")
    assert (result["usable"], "is not an image" in result["message"]) == (False, True)


def test_only_the_named_variables_are_passed(project, settings, monkeypatch):
    settings('[specs.licensed]\npass_variables = ["LICENCE_SERVER", "NOT_SET"]')
    monkeypatch.setenv("LICENCE_SERVER", "here")
    spec = templates.choose(project, "host", "licensed").spec
    assert templates.passed_variables(spec) == {"LICENCE_SERVER": "here"}


def test_the_prompt_names_passed_variables_and_mounts():
    target = Target(
        template_id="t",
        template=Template(runtime="host", mounts=["/apps"]),
        spec_id="s",
        spec=Spec(pass_variables=["LAB_TOKEN"]),
        kernel=Kernel.current(),
    )
    line = templates.describe_isolation(target, Probe(usable=True), network=False)
    assert line.endswith("It gets your variables LAB_TOKEN. It can also read /apps.")


def test_the_tools_describe_templates_and_specs(settings, call, tiny_image):
    settings(
        '[specs.small]\ncpus = 1\nmemory = "2GB"\ntime_limit = "30m"\n'
        f'[templates.tiny]\nruntime = "docker"\nimage = "{tiny_image}"\npull_policy = "never"\n'
        'spec = "small"\ndefault = true'
    )
    listed = call("list_container_templates")
    assert listed["total"] == 4
    assert [each["id"] for each in listed["container_templates"] if each["is_default"]] == ["tiny"]
    limits = {"cpus": 1, "memory_bytes": 2 * 10**9, "time_limit_seconds": 1800}
    assert listed["specs"][1] == {"spec_id": "small", "description": "", **limits}
    got = call("get_container_template", container_template_id="@container:tiny")
    expected = limits | {
        "container_template_id": "tiny",
        "spec_name": "small",
        "image_name": tiny_image,
        "pull_policy": "never",
        "is_default": True,
        "usable": True,
        "interpreters": ["bash"],
    }
    assert {key: got[key] for key in expected} == expected


@pytest.mark.slow
def test_doctor_says_what_works_and_what_to_do(root, no_engine, no_bubblewrap):
    def findings():
        done = cli("doctor", "--json")
        return done.returncode, {each["subject"]: each for each in json.loads(done.stdout)}

    code, found = findings()
    assert code == 0
    assert "not isolated" in found["template host (default)"]["message"]
    assert "does not answer" in found["template python"]["message"]
    assert "ANTHROPIC_API_KEY" in found["model"]["message"]
    assert [path.name for path in root.iterdir()] == ["jupyter-agent.toml"]

    (root / "jupyter-agent.toml").write_text('modle = "x"')
    code, found = findings()
    assert (code, found["settings"]["status"]) == (1, "fail")
    assert "'model'" in found["settings"]["message"]
