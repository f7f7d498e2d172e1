"""The run outlasts each of these, and the model is told what happened.

tests/runtime and tests/box show the containment itself.
"""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from tests.conftest import unavailable
from tests.rig import FILES, outside, write

ROOT = Path(__file__).parents[2]
LIMITS = {"memory": "128m", "processes": 40, "disk": "8m", "file_size": "4m", "tmp": "8m"}


@pytest.fixture(scope="module")
def run(image, tmp_path_factory):
    project = write(tmp_path_factory.mktemp("hostile"), FILES)
    with outside(project, permissions={"limits": LIMITS}) as run:
        yield run


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("sleep 300 & echo left", "left"),
        ("cat; echo read", "read"),
        (r"printf '\377\033[2J'", "\ufffd"),
        ("python3 -c 'x = b\"x\" * 500_000_000'", "memory"),
        ("python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(300)'", "process"),
        ("for n in $(seq 9); do head -c 3M /dev/urandom > big$n; done", "disk"),
        ("ln -s /etc/passwd link", "reverted link"),
        ("mkfifo pipe", "reverted pipe"),
        (
            'python3 -c \'import os; os.makedirs("src/.git"); open("src/.git/config", "w")\'',
            "src/.git",
        ),
        ("chmod 0 src/calc.py src; echo locked", "locked"),
        ("kill -KILL 1; kill -TERM 1; echo tried", "tried"),
    ],
)
def test_the_run_goes_on(run, command, told):
    result = run.execute("run_command", {"command": command})
    assert told in result.output
    after = run.execute("run_command", {"command": "rm -f big*; pgrep -c sleep; wc -l src/calc.py"})
    assert (after.output, run.result.changed_files) == ("0\n2 src/calc.py", ())


def test_a_command_that_ignores_sigterm_is_killed(run):
    result = run.execute("run_command", {"command": "trap '' TERM; sleep 300", "timeout": 0.3})
    assert result.status == "timed_out"


def test_a_gigabyte_of_output_costs_no_memory(run):
    run.execute("run_command", {"command": "true"})
    tracemalloc.start()
    try:
        result = run.execute("run_command", {"command": "head -c 1G /dev/zero", "timeout": 280})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result.ok, "left out" in result.output) == (True, True)
    assert peak < 32 << 20


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(project, tmp_path):
    """On a small tmpfs of its own, in a mount namespace that ends with the process."""
    if os.geteuid():
        pytest.skip("mounting a tmpfs needs root")
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode:
        unavailable("mount namespaces are not available")
    home = tmp_path / "home"
    home.mkdir()
    mounted = (
        'mount -t tmpfs -o size=8m none "$JEV_HOME" && exec "$0" -m tests.faults.full_disk "$1"'
    )
    command = ["unshare", "-m", "sh", "-c", mounted, sys.executable, str(project)]
    env = os.environ | {"JEV_HOME": str(home)}
    done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (project / "src/log").read_text() == "one\ntwo\n"
