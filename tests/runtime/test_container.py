"""What is particular to Docker: the container's settings, its end, and images that cannot work."""

import dataclasses
import uuid

import pytest

from sandbox import runtime
from sandbox.errors import EngineError, SandboxLost
from sandbox.policy import Limits
from sandbox.runtime import container, container_defaults
from sandbox.runtime.engine import OWNER_LABEL, Traits, endpoint, labels, sweep
from tests.containers import containers, remove
from tests.runtime.stages import eventually, sh, spec_in

pytestmark = pytest.mark.usefixtures("image")
docker = runtime.backend("docker")


def test_the_container_is_hardened_labelled_and_gone_after_close(engine, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"proxies": {"default": {"httpProxy": "a:hunter2@b"}}}')
    monkeypatch.setenv("DOCKER_HOST", endpoint()[0])
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    spec = spec_in(tmp_path, "docker", limits=Limits(cpus=0.5), env={"KEY": "hunter2"})
    with docker.start(spec):
        [found] = containers(spec.run_id)
        seen = engine.api.inspect_container(found["Id"])
    host = seen["HostConfig"]
    assert seen["Config"]["Labels"]["jevbox.run"] == spec.run_id
    assert (host["NetworkMode"], host["CapDrop"], host["ReadonlyRootfs"]) == ("none", ["ALL"], True)
    assert (host["LogConfig"]["Type"], host["CpuQuota"] / host["CpuPeriod"]) == ("none", 0.5)
    assert "hunter2" not in str(seen)
    assert containers(spec.run_id) == []


def test_a_container_removed_under_a_command_is_reported_lost(tmp_path):
    spec = spec_in(tmp_path, "docker")
    with docker.start(spec) as channel, pytest.raises(SandboxLost, match="stopped"):
        sh(channel, "echo ready; sleep 300", on_output=lambda _: remove(spec.run_id))


def test_a_container_removed_while_idle_is_no_longer_alive(tmp_path):
    spec = spec_in(tmp_path, "docker")
    with docker.start(spec) as channel:
        assert channel.alive
        assert remove(spec.run_id) == 1
        eventually(lambda: not channel.alive)


def test_a_sweep_takes_only_containers_whose_owner_is_known_to_be_dead(engine, image):
    run_id = f"test-{uuid.uuid4().hex}"
    ours = labels(run_id)[OWNER_LABEL]
    dead = (1 << 22) + 1  # above any id that Linux gives out, so no new process can take it
    elsewhere = f"{dead}@another-machine/1"
    try:
        for owner in (ours, elsewhere, f"{dead}@{ours.partition('@')[2]}"):
            engine.api.create_container(image, "true", labels=labels(run_id) | {OWNER_LABEL: owner})
        sweep()
        assert {row["Labels"][OWNER_LABEL] for row in containers(run_id)} == {ours, elsewhere}
    finally:
        remove(run_id)


@pytest.mark.parametrize(("kept", "missing"), [("/nowhere", "python3"), ("/opt/venv/bin", "bash")])
def test_an_image_without_bash_or_python_is_named(engine, image, tmp_path, kept, missing):
    made = engine.api.create_container(image, "true")
    try:
        lacking = engine.api.commit(made, changes=f"ENV PATH={kept}", message=str(tmp_path))["Id"]
    finally:
        engine.api.remove_container(made)
    spec = spec_in(tmp_path, "docker", image=lacking)
    try:
        with pytest.raises(EngineError, match=f"has no {missing}. Any image with bash and python3"):
            docker.start(spec)
        assert containers(spec.run_id) == []
    finally:
        engine.api.remove_image(lacking, force=True, noprune=True)


def test_an_engine_that_sees_an_empty_folder_in_place_of_ours_is_caught(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty").chmod(0o755)
    real = container_defaults.mounts
    monkeypatch.setattr(
        container_defaults,
        "mounts",
        lambda folder: [dataclasses.replace(real(folder)[0], source=tmp_path / "empty")],
    )
    with pytest.raises(EngineError, match=r"cannot see .* Set JEV_HOME"):
        docker.start(spec_in(tmp_path, "docker"))


def test_an_engine_that_lacks_a_folder_that_we_have_is_caught(tmp_path, monkeypatch):
    spec = spec_in(tmp_path, "docker")
    source, away = tmp_path / "stage/src", tmp_path / "away"
    create = container._create

    def create_without_the_folder(*arguments):
        source.rename(away)
        try:
            return create(*arguments)
        finally:
            away.rename(source)

    monkeypatch.setattr(container, "_create", create_without_the_folder)
    with pytest.raises(EngineError, match=r"cannot see .*stage/src"):
        docker.start(spec)


def test_a_rootless_engine_that_claims_more_than_was_delegated_is_refused(tmp_path, monkeypatch):
    claimed = Traits(rootless=True, cpus=8, controllers=frozenset({"memory", "pids", "cpu"}))
    monkeypatch.setattr(container.engine, "traits", lambda _: claimed)
    monkeypatch.setattr(runtime.Channel, "read", lambda *_: b"memory pids\n")
    spec = spec_in(tmp_path, "docker")
    with pytest.raises(EngineError, match=r"would ignore these limits: cpus\."):
        docker.start(spec)
    assert containers(spec.run_id) == []


def test_the_default_image_has_its_tools_with_the_venv_first(tmp_path):
    with docker.start(spec_in(tmp_path, "docker")) as channel:
        found = sh(channel, "command -v python pip pytest git ps update-ca-certificates")
    assert found.stdout.split()[:3] == [f"/opt/venv/bin/{n}" for n in ("python", "pip", "pytest")]
    assert len(found.stdout.split()) == 6
