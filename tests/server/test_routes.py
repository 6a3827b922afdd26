"""The HTTP routes, on a real server."""

import re
import threading
import time

import pytest

from jupyter_agent.guard.audit import AuditChain
from jupyter_agent.guard.plan import Preview
from jupyter_agent.guard.requests import Request, Requests
from jupyter_agent.project.folder import ProjectFolder
from jupyter_agent.server.app import ROUTES
from jupyter_agent.tools.registry import builtin_tools
from support.reports import Study
from support.servers import Server
from support.waiting import eventually

# The header names the user, and the user's name says what the authorizer lets them do.
CONFIG = """
from jupyter_server.auth import Authorizer, IdentityProvider, User

class ByHeader(IdentityProvider):
    async def get_user_token(self, handler):
        user = await super().get_user_token(handler)
        name = handler.request.headers.get("X-Test-User")
        return User(name) if user and name else user

class ByName(Authorizer):
    async def is_authorized(self, handler, user, action, resource):
        return {
            "stranger": False,
            "viewer": action == "read",
            "no-kernels": resource != "kernels",
        }.get(user.username, True)

c.ServerApp.identity_provider_class = ByHeader
c.ServerApp.authorizer_class = ByName
"""
EVERY_ROUTE = [
    (method.upper(), re.sub(r"\(.*?\)", "x", path))
    for path, handler in ROUTES
    for method in ("get", "post", "put", "patch", "delete")
    if method in vars(handler)
]
KEY = "sk-ant-api03-" + "a1B2" * 10


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    served = tmp_path_factory.mktemp("served")
    env = {"JUPYTER_AGENT_HOME": str(home)}
    server = Server(served, base_url="/hub/me/", config=CONFIG, env=env)
    with server:
        yield server


@pytest.fixture
def project(server, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_HOME", server.env["JUPYTER_AGENT_HOME"])
    root = server.root / tmp_path.name
    (root / "sub").mkdir(parents=True)
    (root / "jupyter-agent.toml").touch()
    return ProjectFolder(root)


@pytest.fixture
def api(server, project):
    def api(method, route, body=None, /, *, user="ada", **query):
        headers = {"Authorization": f"token {server.token}", "X-Test-User": user}
        query = {"path": f"{project.root.name}/sub"} | query
        return server.api(method, route, body, headers=headers, **query)

    return api


def ask(project, **fields):
    fields = {"kind": "approval", "summary": "Do it", "expires": time.time() + 600} | fields
    request = Request(conversation_id="c", **fields)
    Requests(project).open(request)
    return request


def test_every_route_refuses_whoever_is_not_authenticated(server, api):
    assert len(EVERY_ROUTE) >= len(ROUTES)
    # With a matching cookie and header, so that it is not the XSRF check that refuses.
    xsrf = {"Cookie": "_xsrf=abcd", "X-XSRFToken": "abcd"}
    for method, route in EVERY_ROUTE:
        for headers in ({}, xsrf, xsrf | {"Authorization": "token wrong"}):
            assert server.api(method, route, headers=headers)[0] == 403, (method, route)
        assert api(method, route, user="stranger")[0] == 403, (method, route)
        assert api(method, route)[0] in (200, 400, 404), (method, route)


def test_a_call_needs_no_approval_and_is_audited_under_the_users_name(api, project):
    status, result = api("POST", "tools/write_file", {"path": "a.txt", "content": "é"})

    assert status == 200, result
    assert (project.root / "a.txt").read_text() == "é"
    entry = AuditChain(project).entries()[-1]
    assert (entry["user"], entry["way_in"], entry["tool"]) == ("ada", "http", "write_file")


def test_without_a_path_the_project_is_the_root_folders(server):
    (server.root / "top.csv").write_text("a\n1\n")

    status, result = server.api("POST", "tools/read_file_by_id", {"file_id": "top.csv"})

    assert (status, result["sheets"][0]["rows"]) == (200, [{"a": 1}])


@pytest.mark.parametrize("user", ["viewer", "no-kernels"])
def test_the_authorizer_lowers_the_role(api, project, user):
    changing = [
        name
        for name, tool in builtin_tools().items()
        if not tool.needs.only_reads and not tool.needs_notebook
    ]
    assert "write_file" in changing
    for name in changing:
        status, result = api("POST", f"tools/{name}", {}, user=user)
        assert status == 403 and "`readonly`" in result["error"], name
    assert api("POST", "tools/list_files", user=user)[0] == 200
    assert not project.analysis.exists()


@pytest.mark.parametrize("setting", ["role", "mode"])
def test_the_authorizer_never_loosens_the_settings(api, project, setting):
    (project.root / "jupyter-agent.toml").write_text(f'{setting} = "readonly"')

    assert api("POST", "tools/write_file", {"path": "a.txt", "content": ""})[0] == 403
    assert not (project.root / "a.txt").exists()


@pytest.mark.parametrize(
    ("route", "body", "query", "status", "said"),
    [
        ("tools/list_file", {}, {}, 404, "list_files"),
        ("tools/list_files", b"{", {}, 400, "not valid JSON"),
        ("tools/list_files", b"\xff", {}, 400, "not valid JSON"),
        ("tools/list_files", [1], {}, 400, "JSON object"),
        ("tools/list_files", {"page": "x"}, {}, 400, "page"),
        ("tools/list_files", {}, {"path": ".."}, 404, "below the server's root"),
        ("tools/list_files", {}, {"path": "/etc"}, 404, "below the server's root"),
        ("tools/list_files", {}, {"path": "nowhere"}, 404, "below the server's root"),
        ("tools/view_file", {"path": "../x"}, {}, 400, "outside the project"),
        ("runs/nothing/stop", {}, {}, 404, "no run"),
    ],
)
def test_bad_input_gets_a_clear_error(api, route, body, query, status, said):
    got, result = api("POST", route, body, **query)

    assert got == status and said in f"{result['error']} {result.get('hint')}"


def test_a_run_is_listed_read_and_stopped(api, project):
    command = f"echo one {KEY}; echo two; sleep 600"
    results = []
    arguments = {"name": "long", "command": command}
    waiter = threading.Thread(
        target=lambda: results.append(api("POST", "tools/create_agent_analysis", arguments))
    )
    waiter.start()

    [run] = eventually(lambda: api("GET", "runs")[1]["runs"], "The run")
    route = f"runs/{run['run_id']}"
    eventually(lambda: "two" in api("GET", f"{route}/log")[1]["log"], "Its log")
    _, log = api("GET", f"{route}/log", offset=0, user="viewer")
    assert log["log"] == "one [redacted]\ntwo\n"
    assert api("GET", f"{route}/log", offset=log["next_offset"])[1]["log"] == ""
    assert api("GET", f"{route}/log", offset="x")[0] == 400
    assert api("POST", f"{route}/stop", user="viewer")[0] == 403
    assert api("GET", route)[1]["run"]["status"] == "running"

    assert api("POST", f"{route}/stop")[0] == 200
    waiter.join()
    assert (results[0][0], results[0][1]["status"]) == (200, "cancelled")
    assert api("GET", "runs", analysis_node_id="long")[1]["runs"][0]["status"] == "cancelled"


def test_a_request_is_listed_acknowledged_and_answered_once(api, project):
    request = ask(project, previews=[Preview("main.py", "safe\u202e")])
    route = f"requests/{request.id}"

    def listed():
        return {each["id"]: each for each in api("GET", "requests")[1]["requests"]}

    assert listed()[request.id]["previews"][0]["text"] == "safe\\u202e"
    assert not listed()[request.id]["acknowledged"]
    assert api("POST", f"{route}/acknowledge")[0] == 200
    assert listed()[request.id]["acknowledged"]
    assert api("POST", f"{route}/answer", {"choice": "approve"}, user="viewer")[0] == 403
    assert api("POST", f"{route}/answer", {"choice": "approve", "by": "eve"})[0] == 400
    assert api("POST", f"{route}/answer", {"choice": "maybe"})[0] == 400
    assert api("POST", f"{route}/answer", {"choice": "deny", "text": "no"})[0] == 200
    assert api("POST", f"{route}/answer", {"choice": "approve"})[0] == 404

    answer = Requests(project).close(request)
    assert (answer.choice, answer.text, answer.by) == ("deny", "no", "ada")


def test_an_expired_or_foreign_request_cannot_be_answered(api, project, tmp_path, monkeypatch):
    expired = ask(project, expires=time.time() - 1)
    monkeypatch.setenv("JUPYTER_AGENT_HOME", str(tmp_path / "someone else"))
    foreign = ask(ProjectFolder(project.root))

    for request in (expired, foreign):
        assert request.id not in str(api("GET", "requests"))
        assert api("POST", f"requests/{request.id}/answer", {"choice": "approve"})[0] == 404


def test_a_reply_must_fit_its_question(api, project):
    request = ask(project, kind="question", options=["a", "b"])

    def reply(**fields):
        return api("POST", f"requests/{request.id}/answer", {"choice": "reply"} | fields)[0]

    assert [reply(), reply(selected=["c"]), reply(selected=["a", "b"])] == [400, 400, 400]
    assert reply(selected=["b"]) == 200
    assert Requests(project).close(request).selected == ["b"]


def test_the_panel_opens_files_of_a_project_reached_through_a_link(api, server, tmp_path):
    (tmp_path / "jupyter-agent.toml").touch()
    (server.root / "linked").symlink_to(tmp_path)
    api("POST", "tools/create_script", {"name": "Tidy", "script_type": "python"}, path="linked")

    [script] = api("GET", "lab/overview", path="linked")[1]["scripts"]

    assert script["place"]["path"] == "linked/analysis/scripts/tidy/main.py"


def test_the_panel_reads_a_report_filled_and_checked_and_exports_it(api, project):
    sales = Study(project.root)
    sales.node("""echo '{"total": 1200}' > output/values.json""")
    sales.report("Mass", "s")
    assert api("GET", "lab/report", report_id="mass")[1]["text"] == {"path": None}
    sales.text("It came to {{ total | number }}, or 35.4% more.")

    _, read = api("GET", "lab/report", report_id="mass", user="viewer")
    _, made = api("POST", "lab/export", {"reference": "@report:mass"})

    folder = f"{project.root.name}/analysis/reports/mass"
    assert "It came to 1,200, or <mark" in read["html"] and "35.4%" in read["warnings"][0]
    assert (read["text"]["path"], made["path"]) == (f"{folder}/output.md", f"{folder}/mass.html")
    assert (project.root.parent / made["path"]).read_text() == read["html"]
    assert api("POST", "lab/export", {"reference": "mass"}, user="viewer")[0] == 403
    for wrong in ({"reference": "../mass"}, {"reference": "mass", "format": "../x"}):
        assert api("POST", "lab/export", wrong)[0] == 400
