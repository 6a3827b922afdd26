"""Fixtures for the real services that tests need. `.ci/run` installs and starts them all."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from jupyter_agent.runs.runtimes import bubblewrap as bwrap
from support.index import Index

TINY_IMAGE = "ja-test:tiny"  # bash and busybox
PYTHON_IMAGE = "ja-test:python"  # and Python, with pandas, pyarrow and matplotlib


def require(available, reason):
    """Skip the test if its service is missing; in CI, fail it."""
    if available:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def _program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    require(found, f"{names[0]} is not on the PATH")
    return found


def succeeds(*command):
    with suppress(FileNotFoundError):
        return subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def docker_engine():
    """A client of the engine that DOCKER_HOST names."""
    import docker

    require(os.environ.get("DOCKER_HOST"), "DOCKER_HOST is not set: see .ci/services/docker-up.sh")
    try:
        client = docker.from_env()
    except docker.errors.DockerException as error:
        require(False, f"the Docker engine does not answer: {error}")
    yield client
    client.close()


def _image(client, name):
    require(client.images.list(name), f"there is no image {name}: see .ci/services/test-image.sh")
    return name


@pytest.fixture(scope="session")
def tiny_image(docker_engine):
    return _image(docker_engine, TINY_IMAGE)


@pytest.fixture(scope="session")
def python_image(docker_engine):
    return _image(docker_engine, PYTHON_IMAGE)


@pytest.fixture(scope="session")
def bubblewrap():
    reason = bwrap.why_not(bwrap.find())
    require(not reason, reason)


@pytest.fixture
def no_bubblewrap(tmp_path_factory, monkeypatch):
    """A machine that forbids bubblewrap, for this process and those that it starts."""
    folder = tmp_path_factory.mktemp("forbidden")
    refusal = "echo 'bwrap: No permissions to create new namespace' >&2; exit 1"
    (folder / "bwrap").write_text(f"#!/bin/sh\n{refusal}\n")
    (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)


@pytest.fixture(scope="session")
def rscript():
    program = _program("Rscript")
    require(succeeds(program, "-e", "library(jsonlite)"), "R lacks the package jsonlite")
    return program


@pytest.fixture(scope="session")
def quarto():
    return _program("quarto")


@pytest.fixture(scope="session")
def chromium():
    return _program("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def apptainer_image():
    """The Python test image as a sandbox folder, with Apptainer on the PATH to run it."""
    _program("apptainer")
    folder = os.environ.get("TEST_ROOTFS", "")
    require(folder and Path(folder).is_dir(), "TEST_ROOTFS is not set: see .ci/run")
    return folder


@pytest.fixture(scope="session")
def slurm():
    """The partition of a cluster with two nodes, n1 and n2, of two CPUs each."""
    require(os.environ.get("SLURM_CONF"), "SLURM_CONF is not set: see .ci/services/slurm-up.sh")
    require(succeeds(_program("scontrol"), "ping"), "the Slurm cluster does not answer")
    return "main"


def _server(variable):
    require(os.environ.get(variable), f"{variable} is not set: see .ci/services/database-up.sh")
    return os.environ[variable]


@pytest.fixture(scope="session")
def postgresql():
    """The URL of a server, for a user who may do anything there."""
    return _server("TEST_POSTGRESQL")


@pytest.fixture(scope="session")
def mariadb():
    return _server("TEST_MARIADB")


@pytest.fixture
def index(monkeypatch, tmp_path_factory):
    """The package index that pip is set to. It has ja-stats, which needs ja-base."""
    index = Index()
    index.add("ja-base", "1.0")
    index.add("ja-stats", "1.0", "ja-base")
    index.add("ja-stats", "2.0", "ja-base", "ja-windows; sys_platform == 'win32'")
    index.only_index(monkeypatch, tmp_path_factory.mktemp("uv"))
    yield index
    index.close()
