import json
import threading
from contextlib import closing, suppress

import psutil
import ptyprocess
import pytest

from jupyter_agent.errors import NobodyToAsk, UserError
from jupyter_agent.runs.terminal.common import plain_text, private_folder
from jupyter_agent.runs.terminal.persistent import Terminal, attach_command
from jupyter_agent.tools.calls import Call
from jupyter_agent.tools.context import Context, Observer
from jupyter_agent.tools.dispatcher import call_many, call_tool
from support.commands import cli
from support.launches import alive, unique_sleep
from support.waiting import eventually

DOCKER, APPTAINER = (pytest.param(kind, marks=pytest.mark.slow) for kind in ("docker", "apptainer"))
everywhere = pytest.mark.parametrize("kind", ["host", "unisolated", DOCKER, APPTAINER])


@pytest.fixture
def kind():
    return "host"


@pytest.fixture
def shell(kind, request, root, project, call):
    """Runs a command in a default template of that kind."""
    need = request.getfixturevalue
    if kind in ("docker", "apptainer"):
        image = need("tiny_image" if kind == "docker" else "apptainer_image")
        where = f'runtime = "{kind}"\nimage = "{image}"'
    else:
        need("bubblewrap" if kind == "host" else "no_bubblewrap")
        where = 'runtime = "host"'
    (root / "jupyter-agent.toml").write_text(f"[templates.here]\n{where}\ndefault = true\n")
    (root / "data").mkdir()
    (root / "data/a.csv").write_text("x\n1\n")
    project.refresh()
    yield lambda command, **options: call("terminal_exec", command=command, **options)
    Terminal(project, "here").close()


def timed_out_once_begun(run, command):
    """A busy machine may reach the limit before the command prints, so the limit grows."""
    for seconds in (1, 4, 16, 64):
        if (result := run(command, timeout_seconds=seconds))["output"]:
            break
    return result


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("kind", ["host", "docker"])
def test_it_sees_the_project_less_its_secrets_and_writes_only_datasets(
    shell, root, tmp_path, persistent
):
    for name in (".env", "id_rsa", "../outside.txt"):
        (root / name).write_text("secret")
    links = {"to-env": ".env", "to-outside": "../outside.txt", "to-root": ".", "to-data": "data"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    result = shell(
        "ls -A | cat; for f in new data/a.csv analysis/new analysis/datasets/new; do "
        "(echo y >>$f) 2>/dev/null && echo wrote $f; done",
        persistent=persistent,
    )
    listed = ["analysis", "data", "jupyter-agent.toml", "to-data"]
    assert result["output"].splitlines() == [*listed, "wrote analysis/datasets/new"]
    assert (root / "analysis/datasets/new").read_text() == "y\n"


@everywhere
def test_a_one_shot_keeps_nothing_and_leaves_nothing(shell, kind, request):
    first = shell("cd data; export A=1; echo out; echo err >&2; exit 3")
    assert (first["exit_code"], first["success"], first["output"]) == (3, False, "out\nerr\n")
    assert (first["accepted"], first["running"], first["persistent"]) == (True, False, False)
    assert first["isolated"] == (kind != "unisolated")
    assert shell("echo ${A:-unset}; cat data/a.csv")["output"] == "unset\nx\n1\n"
    assert not (private_folder() / first["session_id"]).exists()
    if kind == "docker":
        containers = request.getfixturevalue("docker_engine").api.containers
        assert not containers(all=True, filters={"name": first["session_id"]})


def test_a_one_shot_is_stopped_at_its_time_limit(shell):
    sleep = unique_sleep()
    result = timed_out_once_begun(shell, f"echo begun; {sleep}")
    assert (result["timed_out"], result["exit_code"], result["output"]) == (True, None, "begun\n")
    assert not alive(sleep)


@everywhere
def test_a_persistent_terminal_keeps_its_state_through_failures_and_time_outs(shell, root):
    def run(command, **options):
        return shell(command, persistent=True, **options)

    first = run("cd data\nexport A='数 据!x'; declare B=2; f() { return 7; }")
    assert (first["success"], first["output"]) == (True, "")
    assert run("f")["exit_code"] == 7
    assert run("echo 'unclosed")["exit_code"] in (1, 2)
    assert run("set -e; cat")["success"]
    assert run("printf 'no newline'; false")["output"] == "no newline"
    sleep = unique_sleep()
    late = timed_out_once_begun(run, f"echo begun; {sleep}; echo after")
    assert (late["timed_out"], late["success"], late["running"]) == (True, False, False)
    assert "begun" in late["output"]
    assert "after" not in late["output"]
    assert not alive(sleep)
    last = run('echo "$A $B $PWD"')
    assert last["output"] == f"数 据!x 2 {root}/data\n"
    assert (last["session_id"], last["working_dir"]) == (first["session_id"], f"{root}/data")

    run(f"{sleep} &")
    eventually(lambda: alive(sleep))
    ended = run("exit 5")
    assert (ended["exit_code"], "has closed" in ended["message"]) == (5, True)
    assert not alive(sleep)
    assert run("echo ${A:-unset}")["output"] == "unset\n"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["host", "docker"])
def test_a_command_that_ignores_interrupts_is_killed(shell):
    sleep = unique_sleep()
    shell("A=kept", persistent=True)
    assert shell(f"(trap '' INT; {sleep}; :)", persistent=True, timeout_seconds=1)["timed_out"]
    eventually(lambda: not alive(sleep))
    assert shell("echo $A", persistent=True)["output"] == "kept\n"
    hopeless = shell(f"(trap '' INT TSTP; {sleep}; :)", persistent=True, timeout_seconds=1)
    assert hopeless["timed_out"]
    assert "has closed" in hopeless["message"]
    assert not alive(sleep)
    assert shell("echo usable", persistent=True)["output"] == "usable\n"


def test_a_command_can_go_on_and_be_collected(shell, root):
    assert "No terminal is open" in shell("ls", create_if_missing=False)["error"]
    going = shell("until [ -e data/go ]; do sleep 0.02; done; echo done; (exit 4)", wait=False)
    assert (going["accepted"], going["running"], going["exit_code"]) == (True, True, None)
    refused = shell("touch analysis/datasets/ran", persistent=True)
    assert (refused["accepted"], refused["success"]) == (False, False)
    assert shell("", timeout_seconds=0.1)["running"]
    (root / "data/go").touch()
    collected = shell("")
    assert (collected["exit_code"], collected["output"]) == (4, "done\n")
    assert not (root / "analysis/datasets/ran").exists()


@pytest.mark.parametrize("persistent", [False, True])
def test_only_the_end_of_a_long_output_is_kept(shell, persistent):
    result = shell("seq 100000", persistent=persistent)
    assert result["output_truncated"]
    assert result["output"].endswith("\n99999\n100000\n")
    assert len(result["output"]) <= 12_000


@pytest.mark.parametrize("persistent", [False, True])
def test_output_is_shown_live_and_an_interrupt_ends_the_command(shell, project, persistent):
    class Impatient(Observer):
        def progressed(self, call, progress):
            if "begun" in progress.log and alive(sleep):
                raise KeyboardInterrupt

    sleep = unique_sleep()
    command = f"{sleep} | while :; do echo begun; sleep 0.1; done"
    ctx = Context(project, "python", confirmed=True, observer=Impatient())
    with pytest.raises(KeyboardInterrupt):
        call_tool(ctx, "terminal_exec", {"command": command, "persistent": persistent})
    eventually(lambda: not alive(sleep))
    assert shell("echo usable", persistent=persistent)["output"] == "usable\n"


def test_calls_of_one_reply_take_turns(shell, project):
    commands = ["sleep 0.2; A=1", "echo $A"]
    calls = [Call("terminal_exec", {"command": each, "persistent": True}) for each in commands]
    with closing(call_many(Context(project, "python", confirmed=True), calls)) as outcomes:
        assert [outcome.result["output"] for outcome in outcomes] == ["", "1\n"]


@pytest.mark.parametrize("kind", ["unisolated"])
def test_without_isolation_it_needs_that_grant_too(shell, project, root):
    project.configure({"allow": "execute"})
    outcome = call_tool(Context(project, "python"), "terminal_exec", {"command": "touch ran"})
    assert isinstance(outcome.error, NobodyToAsk)
    assert "unisolated" in outcome.error.hint
    assert "not isolated" in outcome.plan.isolation
    assert not (root / "ran").exists()


@pytest.mark.slow
def test_it_outlives_the_command_that_opened_it(shell):
    def from_cli(command):
        arguments = json.dumps({"command": command, "persistent": True})
        return cli("call", "terminal_exec", arguments, JUPYTER_AGENT_ALLOW="execute")

    assert from_cli("export A=kept").returncode == 0
    assert shell("echo $A", create_if_missing=False)["output"] == "kept\n"
    assert "is closed" in cli("terminal", "--close").stdout
    assert "No terminal is open" in shell("", create_if_missing=False)["error"]


@pytest.mark.parametrize("kind", ["host", DOCKER])
def test_a_killed_keeper_is_replaced_and_leaves_nothing(shell, project):
    sleep = unique_sleep()
    shell(sleep, wait=False)
    eventually(lambda: alive(sleep))
    address = str(Terminal(project, "here").address)
    [keeper] = [
        child
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE and address in child.cmdline()
    ]
    keeper.kill()
    eventually(lambda: not Terminal(project, "here").opened_as())
    assert shell("echo new", persistent=True)["output"] == "new\n"
    assert not alive(sleep)


@pytest.mark.parametrize("kind", ["host", DOCKER])
@pytest.mark.slow
def test_a_person_shares_the_shell(shell, project):
    with pytest.raises(UserError, match="No terminal is open"):
        attach_command(project, "here")
    shell("export FROM_AGENT=hello", persistent=True)
    person = ptyprocess.PtyProcess.spawn(
        attach_command(project, "here"), cwd="/", dimensions=(30, 100)
    )
    screen = bytearray()

    def watch():
        with suppress(EOFError):
            while True:
                screen.extend(person.read())

    def sees(text):
        eventually(lambda: text in plain_text(bytes(screen)))

    watching = threading.Thread(target=watch)
    watching.start()
    try:
        sees("[agent] export FROM_AGENT=hello")
        person.write(b"echo $FROM_AGENT-$(stty size); FROM_PERSON=hi\r")
        sees("hello-30 100")
        eventually(Terminal(project, "here").is_watched)
        person.write(b"half a line")
        sees("half a line")
        # While a person has it open, a call goes there without asking for it.
        assert shell("echo $FROM_PERSON-back")["output"] == "hi-back\n"
        sees("hi-back")
        assert b"__agent" not in screen
        person.write(b"echo \x19 again\r")
        sees("\nhalf a line again")

        person.write(b"read -p $FROM_PERSON? ANSWER\r")
        sees("hi?")
        assert not shell("echo typed", persistent=True)["accepted"]
        assert shell("echo apart")["persistent"] is False
        person.write(b"mine\r\x1d")
        sees("The terminal goes on.")
    finally:
        person.terminate(force=True)
        watching.join()
        person.close()
    assert shell("echo $ANSWER", persistent=True)["output"] == "mine\n"


def test_plain_text_is_what_a_screen_would_show():
    assert plain_text(b"\x1b[1;31mred\x1b[0m\r\n 10%\r100%\r\n\xff") == "red\n100%\n\ufffd"


@pytest.mark.slow
def test_the_memory_limit_holds_in_a_persistent_terminal(shell, root):
    with (root / "jupyter-agent.toml").open("a") as settings:
        settings.write('spec = "small"\n[specs.small]\nmemory = "150MB"\n')
    hog = "import time; held = b'x' * 400_000_000; time.sleep(60)"
    result = shell(f'python -c "{hog}"', persistent=True)
    assert not result["success"]
    assert "ran out of memory" in result["message"]


def test_a_command_that_the_busy_terminal_refused_is_no_success(shell, project):
    shell("sleep 99", wait=False)
    ctx = Context(project, "python", confirmed=True)
    refused = call_tool(ctx, "terminal_exec", {"command": "ls", "persistent": True})
    assert (refused.result["accepted"], refused.ok) == (False, False)
