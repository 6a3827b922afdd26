"""Pull policies, against a registry of our own."""

import pytest

from jupyter_agent.errors import UserError
from jupyter_agent.runs.runtimes import docker_engine
from support.launches import make_bench
from support.registry import serving_images

pytestmark = pytest.mark.slow


@pytest.fixture(params=["docker", "apptainer"])
def bench(request, tmp_path, monkeypatch):
    monkeypatch.setenv("APPTAINER_CACHEDIR", str(tmp_path / "cache"))
    monkeypatch.setenv("APPTAINER_NOHTTPS", "true")
    return make_bench(request, tmp_path, request.param)


@pytest.fixture
def registry(bench):
    with serving_images() as registry:
        yield registry


def template(bench, registry, policy, name="lab/stats"):
    scheme = "docker://" if bench.template["runtime"] == "apptainer" else ""
    return {"image": f"{scheme}{registry.address}/{name}:1", "pull_policy": policy}


def test_each_policy_pulls_when_it_says(bench, registry):
    def prepare(policy):
        lines = []
        target = bench.target(template(bench, registry, policy))
        bench.runtime.prepare(target, lines.append)
        return lines, bench.runtime.identity(target)

    def version(**options):
        inside = template(bench, registry, "never")
        return bench.output("", command=["cat", "/version"], template=inside, **options)

    first = registry.publish()
    never = bench.runtime.probe(bench.target(template(bench, registry, "never")))
    missing = bench.runtime.probe(bench.target(template(bench, registry, "if-missing")))
    assert (never.usable, missing.usable, missing.ready) == (False, True, False)
    with pytest.raises(UserError, match=r"not on this machine.*`never`"):
        prepare("never")
    assert not registry.requests

    lines, identity = prepare("if-missing")
    assert lines[0].startswith("Pulling ")
    assert lines[-1].startswith("Pulled ")
    assert len(lines) > 2
    assert version() == first

    second = registry.publish()
    registry.requests.clear()
    assert prepare("if-missing") == prepare("never") == ([], identity)
    assert not registry.requests
    assert prepare("always")[1] != identity
    assert version() == second
    if bench.template["runtime"] == "docker":
        assert version(image=identity) == first


def test_a_failed_pull_names_the_image_and_the_template(bench, registry):
    target = bench.target(template(bench, registry, "if-missing", name="absent"))
    with pytest.raises(UserError, match=r"Could not pull .*absent:1 for template `test`"):
        bench.runtime.prepare(target, lambda line: None)
    assert not bench.runtime.probe(target).ready


@pytest.mark.parametrize("bench", ["docker"], indirect=True)
def test_an_image_for_another_processor_only_is_pulled_for_emulation(bench, registry, monkeypatch):
    monkeypatch.setattr(docker_engine, "EMULATED_PLATFORM", "linux/s390x")
    version, lines = registry.publish(only_for="s390x"), []
    foreign = template(bench, registry, "if-missing")
    bench.runtime.prepare(bench.target(foreign), lines.append)
    assert "for linux/s390x" in lines[-1]
    assert bench.output("", command=["cat", "/version"], template=foreign) == version


@pytest.mark.parametrize("bench", ["docker"], indirect=True)
def test_a_credential_helper_that_is_gone_is_done_without_or_named(
    bench, registry, tmp_path, monkeypatch
):
    (tmp_path / "config.json").write_text('{"credsStore": "gone"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    public, private = (
        bench.target(template(bench, registry, "if-missing", name)) for name in ("public", "absent")
    )
    bench.runtime.prepare(public, lambda line: None)
    assert bench.runtime.probe(public).ready
    with pytest.raises(UserError, match=r"Could not pull .*docker-credential-gone .*`credsStore`"):
        bench.runtime.prepare(private, lambda line: None)
