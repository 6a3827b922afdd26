"""One Docker or Podman engine: reaching it, and its images."""

import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
from docker import auth
from docker.errors import APIError, DockerException, NotFound
from docker.utils import kwargs_from_env, parse_repository_tag
from requests import RequestException
from urllib3.exceptions import HTTPError

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes.base import Interpreter, OnProgress, Target, Unreachable
from jupyter_agent.runs.runtimes.entry import LIST_INTERPRETERS, listed_interpreters
from jupyter_agent.runs.runtimes.images import failed_pull

# Many images are built for no other, and Apple Silicon can run them.
EMULATED_PLATFORM = "linux/amd64"
_NOT_FOR_THIS_PROCESSOR = re.compile(
    r"no matching manifest|no match for platform|no image found in"
)


class Engine:
    def __init__(self, address: str) -> None:
        self._address = address
        self._interpreters: dict[str, frozenset[Interpreter]] = {}

    @contextmanager
    def asking(self) -> Iterator[docker.APIClient]:
        """The client, with its failures turned into errors that a person can act on."""
        if not self._address:
            raise Unreachable(
                "No Docker or Podman engine was found that this user may use.",
                hint="Start one, join the group `docker`, set DOCKER_HOST, or use template `host`.",
            )
        try:
            yield self._api
        except APIError as error:
            raise UserError(f"The container engine refused: {error.explanation}") from error
        except (DockerException, RequestException, HTTPError) as error:
            raise Unreachable(
                f"The container engine at {self._address} does not answer.",
                hint="Start it, or use template `host`.",
            ) from error

    @cached_property
    def _api(self) -> docker.APIClient:
        options = kwargs_from_env({**os.environ, "DOCKER_HOST": self._address})
        # A short wait for the first answer, since choosing a default template depends on it.
        api = docker.APIClient(**options, timeout=5)
        api.timeout = 120
        api.trust_env = False  # proxies are for the web, and looking them up slows every call
        return api

    @cached_property
    def _info(self) -> dict[str, Any]:
        with self.asking() as api:
            return dict(api.info())

    @property
    def cpus(self) -> int:
        return int(self._info["NCPU"])

    @property
    def user(self) -> str:
        """The user inside who is the calling user outside."""
        return "0:0" if self._shows_user_as_root else f"{os.getuid()}:{os.getgid()}"

    @property
    def groups(self) -> list[str]:
        """The user's further groups, through which data is often shared."""
        return [] if self._shows_user_as_root else [str(group) for group in os.getgroups()]

    @property
    def _shows_user_as_root(self) -> bool:
        """Whether the calling user is root inside a container.

        That is so with a rootless engine, and with Docker Desktop for Linux, which has its own
        socket.
        """
        rootless = any("rootless" in option for option in self._info.get("SecurityOptions") or [])
        return rootless or self._address.endswith("/.docker/desktop/docker.sock")

    def digest(self, image: str) -> str | None:
        with self.asking() as api:
            try:
                return str(api.inspect_image(image)["Id"])  # type: ignore[no-untyped-call]
            except NotFound:
                return None

    def ended(self, container: str, since: float) -> bool:
        """Whether the engine killed a container, or has itself stopped since that began."""
        with suppress(OSError):
            if Path(self._address.removeprefix("unix://")).stat().st_mtime > since:
                return True
        wanted = {"container": container, "event": "kill"}
        until = int(time.time()) + 1  # in whole seconds, so the answer takes up to one
        try:
            with self.asking() as api:
                return any(list(api.events(int(since), until, wanted, decode=True)))
        except UserError as error:
            return isinstance(error, Unreachable)  # it is shutting down

    def pull(self, target: Target, progress: OnProgress) -> None:
        image = target.template.image
        progress(f"Pulling {image}")
        with self.asking() as api:
            login, no_login = _login(image)
            complaint, emulated = _pull(api, image, login, None, progress), ""
            if _NOT_FOR_THIS_PROCESSOR.search(complaint):
                emulated = f" for {EMULATED_PLATFORM}, which this machine runs more slowly"
                complaint = _pull(api, image, login, EMULATED_PLATFORM, progress)
        if complaint:
            raise failed_pull(target, complaint, no_login)
        progress(f"Pulled {image}{emulated}")

    def interpreters(self, digest: str) -> frozenset[Interpreter]:
        if digest not in self._interpreters:
            with self.asking() as api:
                container = api.create_container(
                    digest,
                    entrypoint=["sh", "-c"],
                    command=[LIST_INTERPRETERS],
                    user=self.user,
                    host_config=api.create_host_config(
                        network_mode="none", read_only=True, cap_drop=["ALL"]
                    ),
                )["Id"]
                try:
                    api.start(container)
                    api.wait(container)
                    self._interpreters[digest] = listed_interpreters(api.logs(container))
                finally:
                    api.remove_container(container, v=True, force=True)
        return self._interpreters[digest]


def _login(image: str) -> tuple[dict[str, Any], str]:
    """The user's login to an image's registry, or why it cannot be read. Most images need none."""
    settings, registry = auth.load_config(), auth.resolve_repository_name(image)[0]
    try:
        with warnings.catch_warnings(action="ignore"):  # We report a missing helper ourselves.
            return dict(settings.resolve_authconfig(registry) or {}), ""
    except DockerException:
        return {}, (
            f"It was tried without a login, since docker-credential-"
            f"{settings.get_credential_store(registry)} is missing or does not work. Install "
            "that, or remove `credsStore` or `credHelpers` from ~/.docker/config.json and run "
            "`docker login`."
        )


def _pull(
    api: docker.APIClient,
    image: str,
    login: dict[str, Any],
    platform: str | None,
    progress: OnProgress,
) -> str:
    """Pull an image, and return the engine's error message, or "" on success."""
    repository, tag = parse_repository_tag(image)
    layers: dict[str, tuple[int, int]] = {}
    try:
        for event in api.pull(
            repository,
            tag or "latest",
            stream=True,
            decode=True,
            auth_config=login,
            platform=platform,
        ):
            if "error" in event:
                return str(event["error"])
            if line := _advance(layers, event):
                progress(f"Pulling {image}: {line}")
    except APIError as error:
        return str(error.explanation or error)
    return ""


def _advance(layers: dict[str, tuple[int, int]], event: dict[str, Any]) -> str:
    """Count an event's bytes, and word the state of the whole pull; empty if nothing changed."""
    status, layer, detail = event.get("status"), event.get("id", ""), event.get("progressDetail")
    if status == "Extracting":
        return "unpacking" if all(done == size for done, size in layers.values()) else ""
    if status == "Downloading" and detail and detail.get("total"):
        layers[layer] = (detail.get("current", 0), detail["total"])
    elif status == "Download complete" and layer in layers:
        layers[layer] = (layers[layer][1], layers[layer][1])
    else:
        return ""
    done, size = (sum(column) / 1e6 for column in zip(*layers.values(), strict=True))
    return f"{done:.0f} of {size:.0f} MB"
