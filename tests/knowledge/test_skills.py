import json

import pytest

from jupyter_agent.knowledge.skills import Skills
from jupyter_agent.tools.context import Context
from jupyter_agent.tools.dispatcher import call_tool


def write_skill(folder, body="Do it well.", top="description: For tests."):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(f"---\n{top}\n---\n{body}\n")
    return folder


@pytest.fixture
def skills(root):
    (root / "analysis/skills").mkdir(parents=True)
    return root / "analysis/skills"


def test_project_overrides_user_overrides_built_in(project, home, skills):
    def found():
        skill = Skills(project).get("/write-report")
        return skill.source, skill.body

    assert found()[0] == "built-in"
    write_skill(home / "skills/write-report", "Mine.")
    assert found() == ("user", "Mine.")
    write_skill(skills / "write-report", "Ours.")
    assert found() == ("project", "Ours.")
    write_skill(home / "skills/a-first")
    assert [each.source for each in Skills(project)][:3] == ["project", "user", "built-in"]


@pytest.mark.parametrize(
    ("top", "name", "description", "mode"),
    [
        ("name: qc\ndescription: A.\nlicense: MIT\nallowed-tools: [Read]", "qc", "A.", "auto"),
        ("description: >\n  Two\n  lines.\nmode: always", "folder", "Two lines.", "always"),
        (
            "description: Use when: counts\n  look odd",
            "folder",
            "Use when: counts look odd",
            "auto",
        ),
        ("description: A.\nargument-hint: [file] [sheet]", "folder", "A.", "auto"),
        ("name: Quality Control\ndescription: no", "folder", "no", "auto"),
        ("name: 质控\ndescription: A.\nmetadata:\n  mode: manual", "质控", "A.", "manual"),
        ("description: A.\ndisable-model-invocation: true", "folder", "A.", "manual"),
        ("description: A.\nmode: true", "folder", "A.", "auto"),
    ],
)
def test_skills_written_for_other_agents_load(project, skills, top, name, description, mode):
    write_skill(skills / "folder", top=top)
    loaded = Skills(project)
    assert loaded.warnings == []
    assert loaded.get(name).description == description
    assert loaded.get(name) in loaded.with_mode(mode)


def test_a_skill_from_windows_keeps_its_rules_and_braces(project, skills):
    main = write_skill(skills / "qc") / "SKILL.md"
    main.write_bytes(b"\xef\xbb\xbf---\r\ndescription: A.\r\n---\r\n{{ x }}\r\n---\r\nMore")
    assert Skills(project).get("qc").body == "{{ x }}\n---\nMore"


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "has no SKILL.md"),
        (b"# Only a title", "must start with"),
        (b"---\n---\nBody", "key: value"),
        (b"---\nname: a\n---\n", "needs a `description`"),
        (b"---\nname: a\ndescription: 'open\n---\n", "not valid YAML"),
        (b"---\ndescription: A.\nmode: alway\n---\n", "auto, always or manual"),
        (b"---\ndescription: caf\xe9\n---\n", "not UTF-8"),
        pytest.param(b"---\ndescription: A.\n---\n" + b"x" * 300_000, "larger than", id="huge"),
    ],
)
def test_a_broken_skill_is_left_out_with_a_warning(project, skills, content, reason):
    (skills / "write-report").mkdir()
    if content:
        (skills / "write-report/SKILL.md").write_bytes(content)
    write_skill(skills / "zebra")
    (skills / "README.md").touch()
    loaded = Skills(project)
    [warning] = loaded.warnings
    assert reason in warning and str(skills / "write-report") in warning
    assert loaded.get("write-report").source == "built-in"
    assert loaded.get("zebra").source == "project"


def test_two_folders_with_one_name_are_noticed(project, skills):
    for folder in ("a", "b"):
        write_skill(skills / folder, folder, top="name: qc\ndescription: A.")
    loaded = Skills(project)
    assert loaded.get("qc").body == "a"
    assert "already has the name" in loaded.warnings[0]


def test_resources_stay_inside_the_folder(call, root, skills, tmp_path):
    folder = write_skill(skills / "qc")
    private = [".env", "id_rsa", ".git/config", "../../../notes.md"]
    for path in ["references/guide.md", *private]:
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text("guide" if "guide" in path else "PRIVATE")
    links = {"out.md": root / "notes.md", "env.md": ".env", "up": root, "loop": "loop"}
    for name, target in (links | {"alias.md": "references/guide.md"}).items():
        (folder / name).symlink_to(target)

    assert call("get_skill", name="qc")["resources"] == ["alias.md", "references/guide.md"]
    assert call("load_skill_resource", name="qc", path="alias.md")["content"] == "guide"
    for path in [*private, *links, "up/notes.md", str(root / "notes.md"), "", "a\0", "x" * 300]:
        result = call("load_skill_resource", name="qc", path=path)
        assert "error" in result and "PRIVATE" not in json.dumps(result), path
    assert "guide.md" in call("load_skill_resource", name="qc", path="references/gide.md")["hint"]


@pytest.mark.parametrize(
    "target", ["../elsewhere/qc", ".hidden/qc", "analysis/scripts/qc", "analysis/nodes/n/cached"]
)
@pytest.mark.parametrize("linked", ["folder", "file"])
def test_a_cloned_link_brings_in_no_skill(project, root, skills, target, linked):
    folder = write_skill(root / target)
    if linked == "folder":
        (skills / "qc").symlink_to(folder)
    else:
        (skills / "qc").mkdir()
        (skills / "qc/SKILL.md").symlink_to(folder / "SKILL.md")
    loaded = Skills(project)
    assert "qc" not in loaded.names() and len(loaded.warnings) == 1


def test_the_skills_folder_itself_may_be_a_cloned_link(project, root, tmp_path):
    write_skill(tmp_path / "elsewhere/qc")
    (root / "analysis").mkdir()
    (root / "analysis/skills").symlink_to(tmp_path / "elsewhere")
    assert "qc" not in Skills(project).names()


def test_links_within_the_project_and_the_users_own_links_work(project, root, home, skills):
    (skills / "ours").symlink_to(write_skill(root / "team/ours"))
    (home / "skills").mkdir()
    (home / "skills/mine").symlink_to(write_skill(root.parent / ".other-agent/mine"))
    assert {"ours", "mine"} <= set(Skills(project).names())


def test_only_a_person_adds_a_manual_skill(project, call, skills):
    folder = write_skill(skills / "release", top="description: A.\nmode: manual")
    (folder / "steps.md").write_text("steps")
    model = Context(project, "model")
    assert "/release" in call_tool(model, "get_skill", {"name": "release"}).result["error"]
    arguments = {"name": "release", "path": "steps.md"}
    assert call_tool(model, "load_skill_resource", arguments).result["content"] == "steps"
    assert call("get_skill", name="release")["instructions"] == "Do it well."
    assert "release" in call("get_skill", name="relase")["hint"]


def test_long_instructions_come_in_parts_with_nothing_lost(call, skills):
    body = "\n".join(f'规则 {number}: say "why".' for number in range(3000))
    write_skill(skills / "long", body)
    first = call("get_skill", name="long")
    text, offset = first["instructions"], int(first["message"].split()[-1].rstrip("."))
    while offset:
        part = call("load_skill_resource", name="long", path="SKILL.md", offset=offset)
        text, offset = text + part["content"], part.get("next_offset")
    assert text == body


def test_under_schema_instructions_pass_and_tables_do_not(project, skills):
    folder = write_skill(skills / "qc")
    for name in ("guide.md", "cases.csv"):
        (folder / name).write_text("MARKER")
    project.configure({"share": "schema"})

    def shared(tool, **arguments):
        return call_tool(Context(project, "model"), tool, {"name": "qc", **arguments}).shared

    assert shared("get_skill")["instructions"] == "Do it well."
    assert shared("load_skill_resource", path="guide.md")["content"] == "MARKER"
    assert "MARKER" not in json.dumps(shared("load_skill_resource", path="cases.csv"))
