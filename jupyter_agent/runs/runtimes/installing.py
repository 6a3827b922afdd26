"""How to add what a template lacks."""

import shlex
from typing import Literal

from jupyter_agent.runs.runtimes.base import Interpreter, Target
from jupyter_agent.runs.runtimes.environment import Environment

_DISTRIBUTIONS = {
    "Bio": "biopython",
    "PIL": "pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "umap": "umap-learn",
    "yaml": "pyyaml",
}
_CONDA = {"bash": "bash", "python": "python", "Rscript": "r-base", "quarto": "quarto"}
_DEBIAN = {"bash": "bash", "python": "python3", "Rscript": "r-base-core"}


def how_to_install_interpreter(target: Target, interpreter: Interpreter) -> str:
    """A sentence with the command that installs it in the target's template."""
    return _from_packages(target, _CONDA[interpreter], _DEBIAN.get(interpreter, ""))


def how_to_install_program(target: Target, name: str) -> str:
    return f"{_from_packages(target, name, name)} Its package may have another name."


def how_to_ask_for_package(name: str) -> str:
    """Return a hint on how a script asks for a Python package, given its import name."""
    module = name.partition(".")[0]
    package = _DISTRIBUTIONS.get(module, module)
    return (
        f"If that is the published package `{package}`, ask for it: add `--with {package}` to the "
        "%%script line, or add it to `packages` in a tool's call."
    )


def how_to_install_package(target: Target, language: Literal["python", "r"], name: str) -> str:
    """A sentence with the command that installs a package, named as the script imports it."""
    host = target.template.runtime == "host"
    if language == "python":
        module = name.partition(".")[0]
        python = (host and Environment.of(target).which("python")) or "python3"
        command = shlex.join([python, "-m", "pip", "install", _DISTRIBUTIONS.get(module, module)])
    elif host and (conda := _conda_install(target, providing="Rscript")):
        command = f"{conda} {shlex.quote(f'r-{name.lower()}')}"
    else:
        code = f'install.packages("{name}", repos = "https://cloud.r-project.org")'
        command = shlex.join(["Rscript", "-e", code])
    return _sentence(target, command)


def _from_packages(target: Target, in_conda: str, in_debian: str) -> str:
    host = target.template.runtime == "host"
    if host and (conda := _conda_install(target)):
        command = f"{conda} {in_conda}"
    elif not in_debian:
        command = f"conda install -c conda-forge {in_conda}"
    elif host:
        command = f"sudo apt install {in_debian}"
    else:
        command = f"apt-get update && apt-get install -y {in_debian}"
    return _sentence(target, command)


def _conda_install(target: Target, providing: str = "") -> str:
    environment = Environment.of(target)
    prefixes = environment.conda_prefixes() if providing else environment.prefixes[:1]
    for prefix in prefixes:
        if (prefix / "conda-meta").is_dir() and (prefix / "bin" / providing).exists():
            return shlex.join(["conda", "install", "-p", str(prefix), "-c", "conda-forge"])
    return ""


def _sentence(target: Target, command: str) -> str:
    if target.template.runtime == "host":
        return f"Install it for template `{target.template_id}` with `{command}`."
    return (
        f"Build an image with `FROM {target.template.image}` and `RUN {command}`, "
        f"and name it in a template in place of `{target.template_id}`."
    )
