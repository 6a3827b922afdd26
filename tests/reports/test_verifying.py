"""An archive is someone else's input."""

import random
import stat
import struct
import tempfile
import zipfile
from pathlib import Path

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.reports.archive.reading import open_archive
from support.reports import COUNT, command, entries, resealed, with_sums, write_zip

_MADE = {}


@pytest.fixture
def held(request, root, tmp_path, monkeypatch):
    """The entries of a good archive, which is also in out.zip. Any rerun is allowed."""
    if not _MADE:
        study = request.getfixturevalue("study")
        study.write("data.txt", "a\nb\n")
        study.step("s", f"{COUNT}; echo counted", "data.txt")
        command("export", "s", "-o", "out.zip")
        _MADE.update(entries("out.zip"))
    write_zip("out.zip", _MADE)
    monkeypatch.setenv("JUPYTER_AGENT_ALLOW", "analysis_node,unisolated")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return dict(_MADE)


@pytest.fixture
def refusal(held, tmp_path):
    """What a rerun of out.zip prints, having written nothing anywhere."""

    def refusal(*options):
        before = set(tmp_path.rglob("*"))
        printed = command("verify", "out.zip", "--rerun", "--keep", "kept", *options, exits=1)
        assert set(tmp_path.rglob("*")) == before
        return printed

    return refusal


def test_one_changed_byte_in_any_file_is_found_and_named(held, refusal):
    assert "all 10 files are as they were exported" in command("verify", "out.zip")
    for name, content in held.items():
        changed = bytes([content[0] ^ 0x40]) + content[1:]
        write_zip("out.zip", held | {name: changed})
        [problem, _] = refusal().splitlines()
        assert problem.startswith(f"changed: {name}")


def test_a_file_that_is_missing_or_not_listed_is_named(held, refusal):
    del held["inputs/data.txt"]
    write_zip("out.zip", held | {"scripts/s/pandas.py": b"extra"})
    assert refusal().splitlines()[:2] == [
        "missing: inputs/data.txt",
        "not listed: scripts/s/pandas.py",
    ]


def test_mending_one_list_of_hashes_is_not_enough(held, refusal):
    write_zip("out.zip", with_sums(held | {"steps/s/output/n.txt": b"3\n", "extra": b""}))
    printed = refusal()
    assert "changed: steps/s/output/n.txt, according to" in printed
    assert "not listed: extra, in ro-crate-metadata.json" in printed


def test_damage_anywhere_in_the_zip_file_is_no_crash_and_never_passes_other_content(held):
    whole, chance, found = Path("out.zip").read_bytes(), random.Random(1), 0
    # Most of the structure is in the directory at the end.
    for at in [*chance.sample(range(len(whole)), 150), *range(len(whole) - 150, len(whole))]:
        Path("bad.zip").write_bytes(
            whole[:at] + bytes([whole[at] ^ chance.randrange(1, 256)]) + whole[at + 1 :]
        )
        try:
            with open_archive(Path("bad.zip")) as archive:
                problems = archive.problems()
        except UserError as error:
            problems = [error]
        found += bool(problems)
        assert problems or entries("bad.zip") == held
    assert found > 150


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("../escaped", "points outside"),
        ("inputs/../../escaped", "points outside"),
        ("{tmp}/escaped", "points outside"),
        ("..\\escaped", "points outside"),
        ("C:/escaped", "points outside"),
        ("../escaped/", "points outside"),
        ("inputs/./data.txt", "not a name"),
        ("inputs/a\x1b[2Jb", "not a name"),
        ("a/" * 600 + "b", "too long"),
        ("inputs/data.txt/below", "both a file and a folder"),
        ("jupyter-agent.toml", "settings or approvals of its own"),
        (".jupyter-agent/state.db", "settings or approvals of its own"),
    ],
    ids=lambda text: text[:20],
)
def test_an_entry_with_a_bad_name_is_refused(held, refusal, tmp_path, name, why):
    write_zip("out.zip", with_sums(held | {name.format(tmp=tmp_path): b"allow = ['network']"}))
    printed = refusal()
    assert "was refused" in printed and why in printed and "\x1b" not in printed


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "fields", "why"),
    [
        ("inputs/link", {"external_attr": (stat.S_IFLNK | 0o777) << 16}, "is a link"),
        ("scripts/s/main.sh", {}, "is there twice"),
        ("inputs/dense", {"compress_type": zipfile.ZIP_BZIP2}, "other than deflate"),
    ],
)
def test_links_duplicates_and_unbounded_methods_are_refused(refusal, name, fields, why):
    info = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    with zipfile.ZipFile("out.zip", "a") as archive:
        archive.writestr(info, "../data.txt")
    assert why in refusal()


def test_an_archive_that_unpacks_past_the_limit_is_refused(held, refusal):
    write_zip("out.zip", with_sums(held | {f"inputs/{n}": bytes(10**6) for n in range(3)}))
    assert "unpacks to 3.0 MB, and the limit is 2.0 MB" in refusal("--max-size", "2MB")

    def state_sizes(size):
        whole = bytearray(Path("out.zip").read_bytes())
        for number in range(3):
            record = whole.rindex(f"inputs/{number}".encode()) - 46
            struct.pack_into("<I", whole, record + 24, size)
        Path("out.zip").write_bytes(whole)

    state_sizes(4 * 10**9)
    assert "unpacks to 12.0 GB, and the limit is 10.0 GB" in refusal()
    state_sizes(10)
    assert "changed: inputs/0" in refusal("--max-size", "2MB")


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (lambda m: m["steps"][0].update(folder="steps/.."), "steps.0.folder"),
        (lambda m: m["steps"][0]["sources"]["data"].update(path="inputs/../.."), "points outside"),
        (lambda m: m["steps"][0]["sources"]["data"].update(members=["/../../x"]), "come before"),
        (
            lambda m: m["steps"][0]["sources"]["data"].update(path="steps/s/output/n.txt"),
            "come before",
        ),
        (lambda m: m["scripts"]["scripts/s"]["files"].append("../../x"), "points outside"),
        (lambda m: m["scripts"]["scripts/s"]["files"].append("x"), "missing: scripts/s/x"),
        (lambda m: m["scripts"]["scripts/s"]["files"].remove("main.sh"), "has no main.sh"),
        (lambda m: m["steps"][0].update(mounts=["/"]), "is not known"),
        (lambda m: m["steps"][0].update(runtime="apptainer", image="/x"), "steps.0.image"),
        (lambda m: m["steps"][0].update(runtime="apptainer", image="x.sif"), "No template here"),
        (lambda m: m["steps"].append(m["steps"][0]), "one folder"),
        (lambda m: m.update(format_version=2), "Upgrade jupyter-agent"),
    ],
)
def test_a_manifest_is_checked_as_well(refusal, edit, why):
    resealed("out.zip", edit)
    assert why in refusal()


def test_other_files_get_a_plain_answer(refusal):
    write_zip("out.zip", {"a.txt": b""})
    assert "not an archive of jupyter-agent" in refusal()
    Path("out.zip").write_text("text")
    assert "not a zip file" in refusal()
    assert "as in 500MB" in command("verify", "out.zip", "--max-size", "much", exits=2)


@pytest.mark.parametrize(
    "edit",
    [
        lambda step: step.update(values={"x": "\ud800"}),
        lambda step: step.update(variables={"X": "\0"}),
        lambda step: step.update(sources={}),
        lambda step: step["sources"]["data"].update(id="analysis/nodes/\ud800/output/x"),
        lambda step: step["sources"]["data"].update(path="inputs/data", members=[".txt", ".txt"]),
        lambda step: step.update(runtime="docker", image="a b/../../x?y"),
    ],
)
def test_odd_values_fail_plainly(held, edit):
    resealed("out.zip", lambda manifest: edit(manifest["steps"][0]))
    printed = command("verify", "out.zip", "--rerun", exits=1)
    assert "Error: " in printed or "Outputs: 1 missing." in printed
