"""What jevbox adds to the real Claude Code and Codex, against a scripted provider.

The bare agent is the same program, in a network namespace that has only a loopback.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks import tables
from benchmarks.timing import JEVBOX, interleaved
from harness.profiles import launch, load_profile
from sandbox.home import jev_home
from tests.drivers.agent.provider import Provider, shell
from tests.rig import FILES, FIXED, commit, write

COMMANDS = 10  # of each kind, in a run
# Times the hook alone, as the agents call it: before a command and after it.
HOOKS = r"""
hook() { bash -c /opt/jevbox/hook <<< "{\"hook_event_name\": \"$1\", \"tool_name\": \"Bash\",
  \"tool_input\": {\"command\": \"cd src && grep -rn add . | head\"}}"; }
for n in $(seq 100); do
  a=$EPOCHREALTIME; hook PreToolUse; b=$EPOCHREALTIME
  ((n % 2)) || echo $n > notes.md
  c=$EPOCHREALTIME; hook PostToolUse; echo $a $b $c $EPOCHREALTIME
done"""


def timed(agent: str, argv, project: Path, env: dict[str, str]) -> list[float]:
    """Seconds to the first request, and between requests around a command and around an edit."""
    # A first edit starts the baseline's tests, which should not share the CPUs with what is timed.
    commands = ["touch notes.md", "sleep 3", *["true"] * COMMANDS]
    commands += [f"echo {n} > notes.md" for n in range(COMMANDS)]
    with Provider(shell(agent, command) for command in commands) as provider:
        began = time.monotonic()
        subprocess.run(
            argv(provider),
            cwd=project,
            env=env | provider.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    gaps = [later - earlier for earlier, later in pairwise(provider.times)]
    (project / "notes.md").unlink()  # fails unless the commands ran
    return [provider.times[0] - began, median(gaps[2:-COMMANDS]), median(gaps[-COMMANDS:])]


def bare(agent: str, program: str, project: Path) -> list[float]:
    def argv(provider: Provider) -> list[str]:
        if agent == "claude":
            return [program, "-p", "Work.", "--dangerously-skip-permissions"]
        url = provider.env["OPENAI_BASE_URL"]
        settings = (
            *("model_provider=p", "features.plugins=false", "analytics.enabled=false"),
            f'model_providers.p={{name="p", base_url="{url}", env_key="OPENAI_API_KEY"}}',
            *("sandbox_mode=danger-full-access", "allow_login_shell=false"),
        )
        return [program, "exec", *(f"--config={each}" for each in settings), "Work."]

    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": "/usr/bin:/bin", "SHELL": "/bin/bash", "IS_SANDBOX": "1"}
        return timed(agent, argv, project, env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})


def side(agent: str, name: str, project: Path) -> list[float]:
    if name == "jevbox":
        return timed(agent, lambda _: [JEVBOX, agent, "Work."], project, dict(os.environ))
    mounts = launch.mounts(
        load_profile(agent),
        project.with_name("profile"),
        home=jev_home(),
        run_id="benchmark",
        progress=print,
        cancelled=threading.Event(),
    )
    program = next(m.source for m in mounts if m.target.endswith("/agent")) / agent
    apart = ["bwrap", "--unshare-net", "--dev-bind", "/", "/", sys.executable, "-m", __spec__.name]
    return json.loads(subprocess.check_output([*apart, "--bare", agent, program, project]))


def hook_alone(project: Path) -> list[float]:
    profile = json.dumps({"commands": {"unattended": ["bash", "-c", HOOKS]}})
    named = write(project.parent, {"hooks.yaml": profile}) / "hooks.yaml"
    done = subprocess.check_output(
        [JEVBOX, "agent", named, "Work.", "--no-apply", "--json"],
        cwd=project,
        stderr=subprocess.DEVNULL,
    )
    rows = [map(float, row.split()) for row in json.loads(done)["summary"].splitlines()]
    both = [b - a + d - c for a, b, c, d in rows]
    return [median(both[::2]), median(both[1::2])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--bare", nargs=3, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.bare:
        return print(json.dumps(bare(*flags.bare[:2], Path(flags.bare[2]))))
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        project = commit(write(Path(scratch, "project"), FILES | {"src/calc.py": FIXED}))
        for agent in ("claude", "codex"):
            times = {name: [side(agent, name, project)] for name in ("jevbox", "bare")}
            for name in interleaved(list(times), flags.rounds):
                times[name].append(side(agent, name, project))
            for name, (_warming, *runs) in times.items():
                rows.append([f"{agent}, {name}", *map(_ms, map(median, zip(*runs, strict=True)))])
        rows.append(["The hook alone", "", *map(_ms, hook_alone(project))])
    head = ["", "To the first request", "A command that changes nothing", "One that writes a file"]
    return tables.show("Agents", f"Medians of {flags.rounds} warm runs.", head, rows)


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


if __name__ == "__main__":
    main()
