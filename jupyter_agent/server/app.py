"""The server extension."""

import asyncio
import os
import secrets
import shutil
from pathlib import Path

from jupyter_core.paths import jupyter_path, jupyter_runtime_dir
from jupyter_server.extension.application import ExtensionApp

from jupyter_agent.guard import browsers
from jupyter_agent.server import lab, panel, reports, requests, runs, tools
from jupyter_agent.server.supervising import ServerSupervisor

PREFIX = "/jupyter-agent/api/"
ROUTES = (
    ("tools/([^/]+)", tools.CallTool),
    ("runs", runs.ListRuns),
    ("runs/([^/]+)", runs.GetRun),
    ("runs/([^/]+)/log", runs.ReadLog),
    ("runs/([^/]+)/stop", runs.StopRun),
    ("requests", requests.ListRequests),
    ("requests/([^/]+)/acknowledge", requests.Acknowledge),
    ("requests/([^/]+)/answer", requests.AnswerRequest),
    # These serve the lab extension alone, and change with it.
    ("lab/overview", panel.Overview),
    ("lab/survey", panel.Survey),
    ("lab/run", panel.RunAgain),
    ("lab/files", panel.Files),
    ("lab/preview", panel.PreviewTable),
    ("lab/tickets/([^/]+)", lab.Ticket),
    ("lab/report", reports.ReadReport),
    ("lab/export", reports.ExportReport),
    ("lab/reference", lab.FileReference),
    ("lab/browsers/([^/]+)", lab.Introduce),
    ("lab/terminal", lab.OpenTerminal),
)


class AgentApp(ExtensionApp):
    name = "jupyter_agent"

    def initialize_settings(self) -> None:
        self.supervisor = ServerSupervisor(log=self.log)
        self.supervisor.start()
        self.browsers = Path(jupyter_runtime_dir(), f"agent-browsers-{secrets.token_hex(6)}")
        # Kernels inherit this. Without it they never wait for a page that cannot answer.
        os.environ.pop(browsers.VARIABLE, None)
        if any(Path(folder, "jupyter-agent").is_dir() for folder in jupyter_path("labextensions")):
            os.environ[browsers.VARIABLE] = str(self.browsers)

    def initialize_handlers(self) -> None:
        shared = {"supervisor": self.supervisor, "browsers": self.browsers}
        self.handlers = [(PREFIX + path, handler, shared) for path, handler in ROUTES]

    async def stop_extension(self) -> None:
        """Stop supervising. Runs go on, and whoever next opens their project takes them over."""
        shutil.rmtree(self.browsers, ignore_errors=True)
        await asyncio.to_thread(self.supervisor.stop)
