"""A scatter with a gather, whose nodes say when they start and can be held or made to fail."""

from jupyter_agent.runs.workflows import drivers
from support.analyses import Analyses

# A file that says `hold` waits for `go` in its node's cached/, which the test can write.
COUNT = """
echo "${SLURMD_NODENAME:-here}" >> "$NODE_CACHED_DIR/starts"
if grep -q hold "$PARAM_DATA"; then until [ -e "$NODE_CACHED_DIR/go" ]; do sleep 0.05; done; fi
if grep -q bad "$PARAM_DATA"; then echo "cannot count this one"; exit 3; fi
echo $(( $(wc -l < "$PARAM_DATA") - PARAM_SKIP )) > output/n.txt
"""
ADD_UP = """
echo began >> "$NODE_CACHED_DIR/starts"
while read -r part; do cat "$part"; done <<< "$PARAM_PARTS" | tr '\\n' ' ' > output/total.txt
"""
FILES = {"name": "files", "type": "file", "multiple": True}
COUNT_STEP = {
    "id": "count",
    "script_id": "count-rows",
    "each": "data",
    "with": {"data": {"input": "files"}, "skip": {"value": 1}},
}
TOTAL_STEP = {
    "id": "total",
    "script_id": "add-up",
    "with": {"parts": {"step": "count", "output": "n"}},
}


class Yearly(Analyses):
    def __init__(self, root):
        super().__init__(root)
        self.script(
            COUNT,
            {"name": "data", "type": "file"},
            {"name": "skip", "type": "integer", "default": 0},
            name="count rows",
            outputs=[{"name": "n", "path": "n.txt"}],
        )
        self.script(
            ADD_UP,
            {"name": "parts", "type": "file", "multiple": True},
            name="add up",
            outputs=[{"name": "total", "path": "total.txt"}],
        )
        self.save()

    def save(self, *steps, inputs=(FILES,), name="yearly"):
        steps = list(steps or (COUNT_STEP, TOTAL_STEP))
        return self.call("save_workflow", name=name, inputs=list(inputs), steps=steps)

    def data(self, count, **headers):
        """Files y0, y1 and so on, with that many rows under a header."""
        for number in range(count):
            header = headers.get(f"y{number}", "year")
            self.write(f"data/y{number}.csv", f"{header}\n" + "row\n" * number)
        return [f"data/y{number}.csv" for number in range(count)]

    def go(self, files=None, /, *, timeout_seconds=600, force=False, **request):
        request = request if files is None else {"files": files}
        return self.call(
            "run_workflow",
            workflow_id="yearly",
            request_param=request,
            timeout_seconds=timeout_seconds,
            force=force,
        )

    def state(self):
        return self.call("get_workflow", workflow_id="yearly")

    def all_starts(self):
        """How often each node has started, by its id less the workflow's."""
        nodes = sorted(path.name for path in self.root.glob("analysis/nodes/yearly.*"))
        return {n.removeprefix("yearly."): len(self.starts(n)) for n in nodes if self.starts(n)}

    def drivers(self):
        return drivers.living(self.project, "yearly")

    def close(self):
        drivers.stop(self.project, "yearly")
        super().close()


def make_yearly(request, root):
    yearly = Yearly(root)
    request.addfinalizer(yearly.close)
    return yearly


def counts(result):
    assert "counts" in result, result
    return {state: count for state, count in result["counts"].items() if count}


def totals(count):
    return "".join(f"{number} " for number in range(count))
