"""Real Ray, with JEVBOX_TEST_RAY=1. It needs root, for a network that has only loopback."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from harness.eventlog import open_store
from harness.eventlog.events import Replied
from harness.model.scripted import ScriptedServer, hang
from tests.batch.tasks import (
    by_task,
    in_two_turns,
    lines_file,
    name_in,
    outcomes,
    task,
    turn_of,
    using,
)
from tests.containers import containers
from tests.rig import FILES, events, jevbox, launched, until, write

pytestmark = pytest.mark.skipif(
    os.environ.get("JEVBOX_TEST_RAY") != "1", reason="set JEVBOX_TEST_RAY=1 to start a Ray cluster"
)

# Ray takes 127.0.0.1 to mean "find my outside address". No one else is on this network.
HEAD = "127.0.0.2:6379"
ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


@contextmanager
def node(folder, env, address, *args):
    """A node with one CPU and its own JEV_HOME, in a process group of its own."""
    folder.mkdir()
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1"]
    command += ["--disable-usage-stats", "--object-store-memory=100000000", *args]
    command += [f"--node-ip-address={address}"]
    env = os.environ | env | {"JEV_HOME": str(folder), "PYTHONUNBUFFERED": "1"}
    with (folder / "output").open("wb") as output:
        process = subprocess.Popen(
            command, env=env, stdout=output, stderr=output, start_new_session=True
        )
    try:
        until(lambda: process.poll() is not None or b"--block" in (folder / "output").read_bytes())
        assert process.poll() is None, (folder / "output").read_text()
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def tasks_on(home):
    with closing(open_store(home / "worker")) as store:
        return {run.title for run in store.runs()}


@pytest.mark.timeout(600)
def test_a_batch_outlives_the_node_that_held_its_only_model_slot(tmp_path, request):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        again = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", request.node.nodeid]
        assert subprocess.run([*ISOLATED, *again], cwd=request.config.rootpath).returncode == 0
        return

    for address, code in (("local", 2), ("", 2), (HEAD, 3)):
        assert jevbox("batch", "tasks.jsonl", "--ray", address).exit_code == code
    assert jevbox("batch", "x", "--ray", "auto", env={"RAY_ADDRESS": "local"}).exit_code == 2
    killed = write(tmp_path / "killed", {"ray/ray_current_cluster": HEAD})
    for folder, told in ((tmp_path, "is running on this machine"), (killed, f"answers at {HEAD}")):
        done = jevbox("batch", "x", "--ray", "auto", env={"RAY_TMPDIR": str(folder)})
        assert (done.exit_code, f"No Ray cluster {told}" in done.stderr) == (3, True)

    # The driver starts in a folder from which no node may import.
    here = write(tmp_path / "here", {"litellm.py": "raise SystemExit('loaded from a checkout')"})
    doomed, stuck = tmp_path / "doomed", []

    def script(body):
        if turn_of(body) and not stuck and name_in(body) in tasks_on(doomed):
            stuck.append(name_in(body))
            return hang()
        return in_two_turns(body)

    names = ["a", "b", "c"]
    # A checkout each: on a cluster, the later patches to a shared one end in `conflict`.
    tasks = (task(write(tmp_path / n, FILES), n, verify=f"test -f {n}.txt") for n in names)
    path = lines_file(tmp_path, *tasks)
    with tempfile.TemporaryDirectory() as short, ScriptedServer(script) as server:
        # Without this file the head asks cloud metadata addresses, even with usage reports off.
        Path(short, "ray_bootstrap_config.yaml").write_text("{}")
        env = {"HOME": short, "RAY_TMPDIR": short}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        driving = env | using(server) | {"PYTHONSAFEPATH": "1"}  # or `python -m` would import it
        options = "--json", "--model-slots", 1, "--ray", "auto", "--ray-cpus", 1
        with (
            node(tmp_path / "head", env, "127.0.0.2", "--head", "--include-dashboard=false"),
            node(doomed, env, "127.0.0.3", f"--address={HEAD}") as second,
            launched("batch", path, *options, env=driving, cwd=here) as driver,
        ):
            until(lambda: stuck or driver.poll() is not None, 240)
            os.killpg(second.pid, signal.SIGKILL)
            stdout, stderr = driver.communicate(timeout=240)

            # The node that is left takes one run, so the others are cancelled before they begin.
            anew = "--label=2", f"--ray={HEAD}"
            with (
                ScriptedServer([hang()]) as mute,
                launched("batch", path, *options, *anew, env=env | using(mute)) as stopped,
            ):
                until(lambda: mute.count or stopped.poll() is not None)
                stopped.terminate()
                cancelled = by_task(stopped.communicate(timeout=120)[0])

    assert (stopped.returncode, set(outcomes(cancelled).values())) == (130, {"cancelled"})
    assert not any(containers(line["run_id"]) for line in cancelled.values())
    lines = by_task(stdout)
    assert (driver.returncode, outcomes(lines)) == (0, dict.fromkeys(names, "verified")), stderr
    assert (len(stuck), server.peak) == (1, 1)
    for name, line in lines.items():
        assert (tmp_path / name / f"{name}.txt").read_text() == "done\n"
        assert len(events(line["run_id"], Replied)) == 2
        assert f"+++ b/{name}.txt" in jevbox("diff", line["run_id"]).stdout
        assert containers(line["run_id"]) == []
