"""A real Jupyter server on loopback, with settings of its own and nothing that calls outside."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import psutil
from jupyter_client import BlockingKernelClient

from support.files import put
from support.waiting import eventually

PATIENCE = 90
LAB_OPTIONS = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--LabApp.expose_app_in_browser=True",
    "--JupyterNotebookApp.expose_app_in_browser=True",
)
LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "extensionmanager-extension/plugin": {"enabled": False},
    "docmanager-extension/plugin": {"autosave": False},
    "completer-extension/manager": {"providerTimeout": PATIENCE * 1000},
}


class Server:
    """`with Server(root) as server: status, body = server.api("GET", "runs")`.

    `config` is the source of a `jupyter_server_config.py`. A server started again in the same
    `folder` finds what the last one left.
    """

    def __init__(self, root, *, lab=False, base_url="/", env=None, config="", folder=None):
        self._own = None if folder else tempfile.TemporaryDirectory(prefix="server")
        self.folder = Path(folder or self._own.name)
        self.root = Path(root)
        self.env = dict(env or {})
        self.token = secrets.token_hex(16)
        put(self.folder / "config/jupyter_server_config.py", config)
        for name, values in LAB_SETTINGS.items():
            path = f"config/lab/user-settings/@jupyterlab/{name}.jupyterlab-settings"
            put(self.folder / path, json.dumps(values))
        self.give_kernels({})
        own = {
            "JUPYTER_CONFIG_DIR": self.folder / "config",
            "JUPYTER_PATH": self.folder / "data",
            "JUPYTER_DATA_DIR": self.folder / "data",
            "JUPYTER_RUNTIME_DIR": self.folder / "runtime",
            "IPYTHONDIR": self.folder / "ipython",
            "JUPYTER_TOKEN": self.token,
        }
        command = [
            *(sys.executable, "-m", "jupyterlab" if lab else "jupyter_server"),
            *(LAB_OPTIONS if lab else ()),
            *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
            f"--ServerApp.root_dir={root}",
            f"--ServerApp.base_url={base_url}",
        ]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | {name: str(each) for name, each in own.items()} | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            self.url = eventually(self._address, "The server's start")
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def close(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.kill()
            if self._own:
                self._own.cleanup()

    def kill(self):
        """End the server and its kernels at once, as a crash would."""
        if self.process.poll() is None:
            for child in psutil.Process(self.process.pid).children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    if "ipykernel_launcher" in child.cmdline():
                        child.kill()
            self.process.kill()
            self.process.wait()

    def request(self, method, path, body=None, /, *, headers=None, **query):
        """The status and the parsed body. `headers` replaces the token."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.url}{path}?{urllib.parse.urlencode(query)}",
            data if method == "GET" else data or b"",
            {"Authorization": f"token {self.token}"} if headers is None else headers,
            method=method,
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(request, timeout=PATIENCE)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            text = response.read()
        assert response.status != 500, self.log[-4000:]
        is_json = "json" in response.headers.get("Content-Type", "") and text
        return response.status, json.loads(text) if is_json else text

    def api(self, method, route, body=None, /, *, headers=None, **query):
        """A request to one of the extension's routes."""
        return self.request(method, f"jupyter-agent/api/{route}", body, headers=headers, **query)

    @contextlib.contextmanager
    def kernel(self, folder=""):
        """A client of a kernel that the server has started in a folder."""
        _, model = self.request("POST", "api/kernels", {"name": "python3", "path": folder})
        client = BlockingKernelClient()
        client.load_connection_file(str(self.folder / "runtime" / f"kernel-{model['id']}.json"))
        client.start_channels(hb=False)  # a slow start would pass for a death
        try:
            client.wait_for_ready(PATIENCE)
            yield client
        finally:
            client.stop_channels()

    def give_kernels(self, variables):
        """Set the variables of the kernels that start from now on."""
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        spec = {"argv": argv, "display_name": "Python 3", "language": "python", "env": variables}
        put(self.folder / "data/kernels/python3/kernel.json", json.dumps(spec))

    def _address(self):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(OSError, ValueError):
            path = self.folder / "runtime" / f"jpserver-{self.process.pid}.json"
            info = json.loads(path.read_text())
            listening = psutil.Process(self.process.pid).net_connections()
            ports = [each.laddr.port for each in listening if each.status == psutil.CONN_LISTEN]
            return ports and f"http://127.0.0.1:{ports[0]}{info['base_url']}"
