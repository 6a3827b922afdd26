import pytest

from jupyter_agent.errors import Denied, UserError
from jupyter_agent.project.folder import ProjectFolder


@pytest.fixture
def opened(root, home):
    def opened(user="", project=""):
        (home / "jupyter-agent.toml").write_text(user)
        (root / "jupyter-agent.toml").write_text(project)
        return ProjectFolder(root)

    return opened


def test_later_layers_win(opened, monkeypatch):
    assert opened('model = "a"').settings.model == "a"
    assert opened('model = "a"', 'model = "b"').settings.model == "b"
    monkeypatch.setenv("JUPYTER_AGENT_MODEL", "c")
    project = opened('model = "a"', 'model = "b"')
    assert project.settings.model == "c"
    project.configure({"model": "d"})
    assert project.settings.model == "d"
    assert opened().settings.model == "c"


def test_grants_and_tables_come_from_variables(opened, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "write, analysis_node")
    monkeypatch.setenv("JUPYTER_AGENT_TOOLS", '{terminal_exec = "deny"}')
    settings = opened().settings
    assert settings.allow == ["write", "analysis_node"]
    assert settings.tools == {"terminal_exec": "deny"}


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ('modle = "x"', "'model'"),
        ("[specs.a]\nmemroy = 1", "'memory'"),
        ('[specs.a]\nslurm = {partiton = "x"}', "'partition'"),
        ('[templates.a]\nruntime = "host"\nenviroment = "x"', "'environment'"),
        ('[templates.a]\nruntime = "host"\nspec = "defualt"', "'default'"),
    ],
)
def test_an_unknown_key_suggests_the_nearest(opened, text, nearest):
    with pytest.raises(UserError, match=f"Did you mean .*{nearest}"):
        opened(project=text)


def test_a_mistyped_variable_is_an_error_and_an_unrelated_one_is_not(opened, monkeypatch):
    monkeypatch.setenv("JUPYTER_AGENT_SOMETHING_ELSE", "1")
    opened()
    monkeypatch.setenv("JUPYTER_AGENT_ALOW", "write")
    with pytest.raises(UserError, match="Did you mean 'allow'"):
        opened()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("model = ", "not valid TOML"),
        ('mode = "loud"', "`mode`"),
        ("format_version = 2", "Upgrade jupyter-agent"),
        ('[specs.a]\ntime_limit = "soon"', "'90s'"),
    ],
)
def test_a_mistake_names_the_file(opened, root, text, said):
    with pytest.raises(UserError, match=said) as caught:
        opened(project=text)
    assert str(root / "jupyter-agent.toml") in str(caught.value)


def test_a_clone_cannot_loosen_anything(opened):
    project = opened(
        'mode = "readonly"\nrole = "operator"\nshare = "schema"\nallow = ["write"]\n'
        '[tools]\nterminal_exec = "deny"',
        'mode = "default"\nrole = "admin"\nshare = "sample"\nallow = ["write", "network"]\n'
        'approval_timeout = "1d"\n[tools]\nterminal_exec = "ask"\nrun_python = "allow"',
    )
    settings = project.settings
    assert (settings.mode, settings.role, settings.share) == ("readonly", "operator", "schema")
    assert (settings.allow, settings.approval_timeout) == (["write"], 900)
    assert settings.tools == {"terminal_exec": "deny"}
    assert len(project.warnings) == 7


def test_a_clone_can_tighten(opened):
    project = opened(
        'allow = ["write", "network"]\n[tools]\nrun_python = "allow"',
        'mode = "audit"\nshare = "schema"\nallow = ["write"]\n[tools]\nrun_python = "ask"',
    )
    settings = project.settings
    assert (settings.mode, settings.share, settings.allow) == ("audit", "schema", ["write"])
    assert settings.tools == {"run_python": "ask"}
    assert project.warnings == []


@pytest.mark.parametrize(
    "text",
    [
        'base_url = "http://127.0.0.1:9"',
        'base_url = ""',  # which would send the data of someone with a local model to a hosted one
        '[data_roots]\nall = "/"',
        '[templates.a]\nruntime = "host"\nmounts = ["~"]',
        '[templates.a]\nruntime = "host"\nsetup = ["true"]',
        '[specs.a]\npass_variables = ["SECRET"]',
        '[templates.host]\nruntime = "host"',
        '[templates.mine]\nruntime = "host"',
        "[specs.default]\nnetwork = true",
    ],
)
def test_a_clone_cannot_reach_the_users_things(opened, text):
    with pytest.raises(UserError, match=r"cannot (set|redefine)"):
        opened('[templates.mine]\nruntime = "host"', text)


def test_the_later_default_template_wins(opened):
    block = '[templates.{}]\nruntime = "host"\ndefault = true'
    templates = opened(block.format("a"), block.format("b")).settings.templates
    assert [name for name, each in templates.items() if each.default] == ["b"]


def test_an_unknown_role_is_readonly(opened):
    assert opened('role = "boss"').settings.role == "readonly"


def test_a_notebook_lowers_its_role_and_never_raises_it(project):
    project.configure({"role": "operator"})
    with pytest.raises(Denied, match="not raise"):
        project.configure({"role": "admin"})
    with pytest.raises(Denied, match="admin role"):
        project.configure({"mode": "audit"})
    with pytest.raises(UserError, match="can only be set in"):
        project.configure({"tools": {"run_python": "allow"}})
    assert (project.settings.role, project.settings.mode) == ("operator", "default")


def test_a_role_that_the_files_lower_later_binds_the_notebook(project, root):
    project.configure({"role": "admin"})
    (root / "jupyter-agent.toml").write_text('role = "operator"')
    project.refresh()
    assert project.settings.role == "operator"


def test_a_slip_in_a_denied_tools_name_does_not_leave_it_open(call, root):
    (root / "jupyter-agent.toml").write_text('[tools]\nlist_file = "deny"\nmy_own = "deny"')
    assert call("list_files")["hint"] == "Did you mean 'list_files'?"
    assert "error" not in call("list_project_scripts")
