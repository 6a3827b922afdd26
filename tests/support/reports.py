"""A small study: two raw files, a chain of three nodes on one of them, and a node on the other."""

import base64
import hashlib
import json
import re
import zipfile

from click.testing import CliRunner

from jupyter_agent.cli import main
from support.analyses import Analyses

DATA = {"name": "data", "type": "file"}
BIRDS = "species,mass\nAdelie,3750\nGentoo,5076\nGentoo,\n"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
CLEAN = "grep -v ',$' \"$PARAM_DATA\" > output/rows.csv"
HEAVIEST = f"""
(echo species,mass; tail -n +2 "$PARAM_DATA" | sort -t, -k2 -nr | head -n "$PARAM_TOP") \\
    > output/top.csv
echo {base64.b64encode(PNG).decode()} | base64 -d > output/plot.png
echo "ranked them"
"""
COUNT = 'wc -l < "$PARAM_DATA" > output/n.txt'


class Study(Analyses):
    def chain(self):
        """birds.csv → clean → heaviest → count, and sites.csv → sites."""
        self.write("data/birds.csv", BIRDS)
        self.write("data/sites.csv", "site\nDream\n")
        self.step("clean", CLEAN, "data/birds.csv")
        top = {"name": "top", "type": "integer", "default": 1}
        self.step("heaviest", HEAVIEST, "analysis/nodes/clean/output/rows.csv", top)
        self.step("count", COUNT, "analysis/nodes/heaviest/output/top.csv")
        self.step("sites", COUNT, "data/sites.csv")
        return self

    def step(self, name, code, data, *inputs):
        result = self.node(code, DATA, *inputs, name=name, values={"data": data})
        assert result["success"], result
        return result

    def report(self, title="Mass", *node_ids, items=()):
        items = [*({"name": each.title(), "analysis_node_id": each} for each in node_ids), *items]
        result = self.call("save_report", title=title, items=items)
        assert "error" not in result, result
        return result["report_id"]

    def context(self, report_id="mass"):
        return self.call("get_report_context", report_id=report_id)["context"]

    def text(self, text, report_id="mass"):
        return self.call("write_file", path=f"analysis/reports/{report_id}/output.md", content=text)

    def stale(self, key="stale"):
        """Reasons by id."""
        return dict(each.values() for each in self.call("project_status")[key])


def make_study(request, root):
    study = Study(root)
    request.addfinalizer(study.close)
    return study


def command(*arguments, exits=0):
    """Run the command in this process, which is far quicker, and return what it printed."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exits, result.output
    return result.output


def exported(root, reference="@report:mass", *options, exits=0):
    printed = command("export", reference, "-o", "out.html", *options, exits=exits)
    return (root / "out.html").read_text().partition("</style>")[2], printed


def words(html):
    return " ".join(re.sub(r"<[^>]*>", "", html).split())


def verdicts(printed):
    """The table of a rerun, by `step/output`."""
    rows = printed.partition("RESULT\n")[2].partition("\n\n")[0].splitlines()
    cells = (re.split(r"  +", row) for row in rows)
    return {"/".join(place): verdict for *place, verdict in cells}


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, held):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in held.items():
            archive.writestr(name, content)


def resealed(path, edit):
    """Change the manifest and mend the hashes, as the author of an archive can."""
    held = entries(path)
    before, manifest = _sha256(held["jupyter-agent.json"]), json.loads(held["jupyter-agent.json"])
    edit(manifest)
    held["jupyter-agent.json"] = json.dumps(manifest).encode()
    crate = held["ro-crate-metadata.json"].decode()
    held["ro-crate-metadata.json"] = crate.replace(
        before, _sha256(held["jupyter-agent.json"])
    ).encode()
    write_zip(path, with_sums(held))


def with_sums(held):
    lines = (f"{_sha256(each)}  {name}\n" for name, each in held.items() if name != "SHA256SUMS")
    return held | {"SHA256SUMS": "".join(lines).encode()}


def _sha256(content):
    return hashlib.sha256(content).hexdigest()
