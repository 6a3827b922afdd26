"""The first script inside a run: it sets the variables, runs `setup`, and runs the command.

Variables are set here, not given to the launcher, where `LD_PRELOAD` would act outside the
container and every user of the machine could read a value in the list of processes.
"""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import get_args

from jupyter_agent.errors import UserError
from jupyter_agent.project.home import user_name
from jupyter_agent.runs.runtimes.base import Interpreter, Launch
from jupyter_agent.runs.runtimes.control import Control

ENTRY_INSIDE = "/.entry.sh"
LONGEST_LOG = 100 * 10**6
LOG_IS_CUT = (
    f"The log passed {LONGEST_LOG // 10**6} MB, so only its start and its end are kept. "
    "Write large results to output/ instead of printing them."
)
IMAGE_VARIABLES = {"PYTHON": "python3"}
LIST_INTERPRETERS = """for name in bash python3 Rscript quarto; do
  command -v $name >/dev/null && echo ${name%3}
done; :"""

# `module` is a shell function, which only login shells have.
_LOAD_MODULES = """for f in /etc/profile.d/*lmod.sh /etc/profile.d/modules.sh; do
  [ -r "$f" ] && . "$f"
done"""
# Copies the run's output into its log. The limit on a file's size stops `cat` at the cap, with no
# buffer that would hold lines back; the end is kept too, since an error is there. While the disk
# is full, lines are dropped: without a reader, the run would be killed for printing one.
_COPY = r"""__capped() {
  __block=512
  [ -z "$BASH_VERSION" ] || { set +o posix; __block=1024; }
  ulimit -f $((__longest / __block))
  export LC_ALL=C
  exec cat 2>&1 >&3
}
__copy() {
  trap '' HUP INT TERM XFSZ
  __lost=
  until __why=$(__capped); do
    [ $? = 1 ] || break
    case $__why in *"too large"*)
      printf '\n[%s]\n' "$__cut"; tail -c 1000000 | tail -n +2; cat >/dev/null; break
    esac
    __lost=$__why
  done
  [ -z "$__lost" ] || printf '\n[Lines are missing from this log. %s]\n' "$__lost"
}"""
# Where the output is a file, `echo >/dev/stderr` would open it anew and so erase the log. A
# process left in the background keeps the pipe open, and is not waited for long.
_RUN_THROUGH_A_PIPE = """[ -f /dev/stdout ] && mkfifo "$__pipe" 2>/dev/null || exec "$@"
__copy <"$__pipe" 3>&1 2>/dev/null &
__copier=$!
trap : HUP INT TERM
{ (exec "$@" >"$__pipe" 2>&1); __code=$?; } 2>/dev/null
(sleep 2; kill -9 $__copier) >/dev/null 2>&1 &
wait $__copier 2>/dev/null
kill $! 2>/dev/null
exit $__code"""


def write_entry(
    launch: Launch,
    defaults: Mapping[str, str],
    *,
    activation: Sequence[str] = (),
    temporary: str = "/tmp",
) -> str:
    """Write the script into the control folder, and return the shell that it needs."""
    user = user_name()
    defaults = {"HOME": temporary, "TMPDIR": temporary, "USER": user, "LOGNAME": user, **defaults}
    own = launch.all_variables()
    plain = {name: value for name, value in own.items() if name.isascii() and name.isidentifier()}
    # A shell cannot set a variable with any other name.
    unusual = [f"{name}={value}" for name, value in own.items() if name not in plain]
    command = ["env", "--", *unusual, *launch.command] if unusual else launch.command
    setup = launch.target.template.setup
    lines = [
        *_exports(defaults),
        '__pipe="$TMPDIR/.output"',
        *activation,
        *_exports(plain),
        *([_LOAD_MODULES] if setup else []),
        *map(_setup_step, setup),
        *map(_layer_step, launch.layers),
        f"cd {shlex.quote(str(launch.workdir))} || exit",
        "set -- " + shlex.join(command),
        f"__longest={LONGEST_LOG} __cut={shlex.quote(LOG_IS_CUT)}",
        _COPY,
        _RUN_THROUGH_A_PIPE,
    ]
    text = "\n".join(lines) + "\n"
    if "\0" in text:
        raise UserError("A command or a variable cannot hold a NUL character.")
    path = Control(launch).entry
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode(errors="surrogateescape"))
    return "bash" if setup or activation else "sh"


def listed_interpreters(output: bytes) -> frozenset[Interpreter]:
    """Read what `LIST_INTERPRETERS` printed in an image."""
    return frozenset(name for name in get_args(Interpreter) if name.encode() in output.split())


def _exports(variables: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]


def _layer_step(layer: Path) -> str:
    folder = shlex.quote(str(layer))
    return f'export PYTHONPATH={folder}"${{PYTHONPATH:+:$PYTHONPATH}}" PATH={folder}/bin:"$PATH"'


def _setup_step(line: str) -> str:
    complaint = shlex.quote(f"The template's setup line failed: {line}")
    return f"eval {shlex.quote(line)} || {{ printf '%s\\n' {complaint} >&2; exit 1; }}"
