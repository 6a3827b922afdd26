import sys
import textwrap
from collections import Counter
from pathlib import Path

import click
from pydantic import ByteSize, TypeAdapter, ValidationError

from jupyter_agent.cli.common import echo_table, open_context
from jupyter_agent.rendering.code import log_text
from jupyter_agent.reports.archive.reading import LARGEST, Archive, open_archive
from jupyter_agent.reports.overview import tally
from jupyter_agent.tools.actions.rerun import rerun_archive
from jupyter_agent.tools.calls import Call, Progress, Result
from jupyter_agent.tools.context import Observer
from jupyter_agent.wording import counted, visible

LOG_LINES = 10


def _bytes(text: str) -> int:
    try:
        return TypeAdapter(ByteSize).validate_python(text)
    except ValidationError as error:
        raise click.BadParameter("write a size as in 500MB or 20GB") from error


@click.command()
@click.argument("archive", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--rerun", is_flag=True, help="Also run every step again, and compare its outputs.")
@click.option(
    "--template", default="", metavar="ID", help="Run the steps in this template of yours."
)
@click.option(
    "--inputs",
    metavar="FOLDER",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with the inputs of which the archive has only hashes.",
)
@click.option(
    "--keep",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="Run in this new folder and keep it, to look at what differs.",
)
@click.option(
    "--max-size",
    type=_bytes,
    default=f"{LARGEST // 10**9}GB",
    show_default=True,
    metavar="SIZE",
    help="Refuse an archive that unpacks to more.",
)
def verify(
    archive: Path, rerun: bool, template: str, inputs: Path | None, keep: Path | None, max_size: int
) -> None:
    """Check every hash of an archive that `export` made. The exit code is 1 on any difference.

    --rerun runs someone else's code, so it shows that code and asks first.
    """
    if (template or inputs or keep) and not rerun:
        raise click.UsageError("--template, --inputs and --keep go with --rerun.")
    with open_archive(archive, max_size) as opened:
        same = _check(opened)
        if same and rerun:
            ctx = open_context(observer=_ProgressPrinter())
            result = rerun_archive(ctx, opened, template_id=template, inputs=inputs, keep=keep)
            _echo_rerun(result)
            if keep:
                _echo(f"The first outputs are in {result['archive_dir']}/steps")
                _echo(f"The new outputs are in {keep.resolve()}/analysis/nodes")
            same = result["status"] == "success"
    sys.exit(0 if same else 1)


def _check(archive: Archive) -> bool:
    if problems := archive.problems():
        _echo("\n".join([*problems, f"{archive.path} is not as it was exported."]))
        return False
    manifest = archive.manifest
    title = " ".join(manifest.title.split())
    _echo(f"{title}: all {len(archive.sizes):,} files are as they were exported.")
    if absent := sum(not each.included for each in manifest.files.values()):
        _echo(f"Of {counted(absent, 'more file')}, it has only the hash.")
    _echo(f"Fingerprint: {archive.fingerprint}")
    return True


def _echo_rerun(result: Result) -> None:
    rows: list[list[str]] = []
    for step in result["steps"]:
        outputs = step["outputs"].items() or [("", "failed" if step["failure"] else "no outputs")]
        rows += ([step["step"], name, verdict] for name, verdict in outputs)
    click.echo()
    echo_table(["STEP", "OUTPUT", "RESULT"], rows)
    failed = [step for step in result["steps"] if step["failure"]]
    for step in failed:
        log = textwrap.indent(log_text(step.get("log", ""), LOG_LINES), "  ")
        _echo(f"\n{step['step']}: {step['failure']}\n{log}".rstrip())
    verdicts = Counter(each for step in result["steps"] for each in step["outputs"].values())
    unfinished = f" {counted(len(failed), 'step')} did not succeed." if failed else ""
    _echo("\n".join(["", *result["notes"], f"Outputs: {tally(verdicts)}.{unfinished}"]))


def _echo(text: str) -> None:
    """Print text with its control characters made visible, since it may come from the archive."""
    click.echo(visible(text))


class _ProgressPrinter(Observer):
    def progressed(self, call: Call, progress: Progress) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r{progress.message}", nl=False, err=True)
