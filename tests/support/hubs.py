"""A real JupyterHub on loopback. Its users' servers run under this account, each with a home."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil

from support.files import put
from support.servers import LAB_OPTIONS, LAB_SETTINGS
from support.waiting import eventually

PROXY = Path(__file__).parents[2] / "labextension/node_modules/.bin/configurable-http-proxy"


class Hub:
    """`with Hub(folder, served, env) as hub: Lab(context, hub.log_in(context, "ada"))`."""

    def __init__(self, folder, served, env):
        self._served, self._log = served, folder / "log"
        with contextlib.ExitStack() as stack:
            sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in "abc"]
            public, own, proxy = (f"http://127.0.0.1:{each.getsockname()[1]}" for each in sockets)
        self.url = public
        for name, values in LAB_SETTINGS.items():
            put(folder / f"settings/@jupyterlab/{name}.jupyterlab-settings", json.dumps(values))
        config = {
            "JupyterHub": {
                "bind_url": public,
                "hub_bind_url": own,
                "authenticator_class": "dummy",
                "spawner_class": "simple",
            },
            "ConfigurableHTTPProxy": {"command": [str(PROXY)], "api_url": proxy},
            "Authenticator": {"allow_all": True},
            "SimpleLocalProcessSpawner": {"home_dir_template": f"{folder}/{{username}}"},
            "Spawner": {
                "cmd": [str(Path(sys.executable).with_name("jupyterhub-singleuser"))],
                "args": ["--allow-root", *LAB_OPTIONS],
                "notebook_dir": str(served),
                "environment": env | {"JUPYTERLAB_SETTINGS_DIR": str(folder / "settings")},
                "http_timeout": 120,
                "start_timeout": 120,
            },
        }
        put(folder / "hub.json", json.dumps(config))
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "jupyterhub", "--config", "hub.json"],
                cwd=folder,
                env={k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        started = []
        with contextlib.suppress(psutil.NoSuchProcess):
            started = psutil.Process(self._process.pid).children(recursive=True)
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(30)
        for process in (*started, self._process):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def log_in(self, context, user):
        """Sign a browser in, and return what `Lab` needs to know of that user's server."""
        eventually(self._is_up, "The Hub's start")
        page = context.new_page()
        page.set_default_timeout(180_000)
        page.goto(f"{self.url}/hub/login?next=/hub/spawn%3Fnext%3D/user/{user}/api")
        page.locator("#username_input").fill(user)
        page.locator("#username_input").press("Enter")
        page.wait_for_url(f"{self.url}/user/{user}/api*")
        page.close()
        return SimpleNamespace(url=f"{self.url}/user/{user}/", root=self._served, token="")

    def _is_up(self):
        log = self._log.read_text()
        assert self._process.poll() is None, log
        return "JupyterHub is now running" in log
