"""What a run can and cannot reach."""

import os
import socket
import uuid

import pytest

from support.launches import make_bench

SLOW = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("docker", "apptainer")]


@pytest.fixture(params=["host", *SLOW])
def bench(request, tmp_path):
    return make_bench(request, tmp_path, request.param)


def those_that(bench, test, paths, **options):
    """The paths of which a shell test holds inside a run."""
    script = f'for p; do if ({test}) 2>/dev/null; then echo "$p"; fi; done'
    command = ["bash", "-c", script, "-", *map(str, paths)]
    return bench.output("", command=command, **options).splitlines()


def test_a_run_sees_only_its_declared_inputs(bench, tmp_path, monkeypatch):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    declared = [bench.project / "declared, 1:1.csv", home / "named.csv"]
    others = [bench.project / "other.csv", home / "private.txt", tmp_path / "beside.txt"]
    for path in (*declared, *others):
        path.write_text("x")
    hidden = [*others, bench.project / ".control", "/run/lock", "/run/user"]
    seen = those_that(bench, '[ -e "$p" ]', [*declared, *hidden], readable=declared)
    assert seen == list(map(str, declared))


def test_a_run_writes_only_its_own_folders(bench):
    cached, data = bench.project / "cached", bench.project / "data"
    cached.mkdir()
    data.mkdir()
    (data / "input.csv").write_text("x")
    new = uuid.uuid4().hex  # the checkout, which a run sees, may be in a folder of any usual name
    allowed = [str(cached / "new"), f"/tmp/{new}"]
    refused = [new, data / "input.csv", data / new, bench.project / new, f"/{new}", f"/etc/{new}"]
    written = those_that(
        bench, 'echo y >>"$p"', [*allowed, *refused], readable=[data], writable=[cached]
    )
    assert written == allowed
    assert (cached / "new").stat().st_uid == os.getuid()
    assert (data / "input.csv").read_text() == "x"


def test_a_folder_can_be_read_with_one_inside_it_written(bench):
    folder = bench.project / "node"
    (folder / "output").mkdir(parents=True)
    (folder / "params.json").write_text("{}")
    script = "cat params.json >output/copy && ! touch new 2>/dev/null"
    bench.output(script, workdir=folder, readable=[folder], writable=[folder / "output"])
    assert (folder / "output/copy").read_text() == "{}"


def test_a_run_has_no_privileges_and_cannot_read_the_kernels_variables(bench, monkeypatch):
    monkeypatch.setenv("KERNEL_SECRET", "hunter2")
    log = bench.output("id -u; grep CapEff /proc/self/status; cat /proc/*/environ 2>/dev/null; :")
    assert log.startswith(f"{os.getuid()}\nCapEff:\t0000000000000000\n")
    assert "hunter2" not in log


def test_a_templates_mounts_are_read_only_and_do_not_uncover_the_project(bench, tmp_path):
    (tmp_path / "genome.fa").write_text("ACGT")
    (bench.project / "other.csv").write_text("x")
    paths = [tmp_path / "genome.fa", bench.project / "other.csv"]
    template = {"mounts": [str(tmp_path)]}
    assert those_that(bench, '[ -e "$p" ]', paths, template=template) == [str(paths[0])]
    assert those_that(bench, 'echo >>"$p"', paths, template=template) == []


def test_there_is_no_network_unless_it_was_approved(bench, request):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
        refused = bench.start(connect, spec={"network": True})
        assert not bench.wait(refused).success
        assert "refused" in refused.log.read_text() or "unreachable" in refused.log.read_text()
        approved = bench.launch(connect, network=True)
        container = bench.executor.start(approved)
        if container:  # a container's loopback is its own
            inspect = request.getfixturevalue("docker_engine").api.inspect_container
            assert inspect(container)["HostConfig"]["NetworkMode"] in ("default", "bridge")
            assert inspect(bench.executor.start(refused))["HostConfig"]["NetworkMode"] == "none"
        else:
            assert bench.wait(approved).success
