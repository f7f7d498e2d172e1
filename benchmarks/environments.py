"""The time of a Python project's set-up, beside that of `uv sync` on the host.

    python -m benchmarks.environments CHECKOUT... [--rounds N] [--steps]

Each checkout needs a `uv.lock`, and is copied. The host runs the plan's own `uv sync` commands with
an empty cache and a new virtual environment. jevbox then sets the project up with an empty download
cache, and again after a line is added to the lock file. Toolchain layers are built beforehand.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from uv import find_uv_bin

from benchmarks import tables, timing
from sandbox.environment import prepare
from sandbox.environment.building import Builder
from sandbox.environment.cache import forget
from sandbox.environment.plan import make_plan
from sandbox.policy import Policy
from sandbox.workspace import Store
from sandbox.workspace.layout import fill

RUN_ID = "benchmark"


def on_host(project: Path, commands: Sequence[str], scratch: Path) -> float:
    venv, uv = scratch / "venv", Path(find_uv_bin())
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    syncs = [each.replace("/opt/venv", str(venv)) for each in commands if "uv sync" in each]
    env = os.environ | {"VIRTUAL_ENV": str(venv), "UV_CACHE_DIR": str(scratch / "cache")}
    env |= {"PATH": f"{uv.parent}:{env['PATH']}"}
    argv = ["bash", "-ec", "\n".join(syncs).replace("uv sync", "uv sync -q")]
    return timing.seconds(lambda: subprocess.run(argv, cwd=project, env=env, check=True))


def in_jevbox(project: Path, home: Path, show_steps: bool) -> float:
    with (project / "uv.lock").open("a") as lock:  # so that no image is found
        lock.write(f"# {uuid.uuid4()}\n")
    steps = [(time.perf_counter(), "Copying and starting")]
    environment = prepare(
        project,
        fill=lambda copy: fill(Store(home).capture(project, Policy.load("python")), copy),
        home=home,
        run_id=RUN_ID,
        progress=lambda line: steps.append((time.perf_counter(), line)),
    )
    steps.append((time.perf_counter(), ""))
    forget(home, str(environment.image))
    for (began, line), (ended, _) in pairwise(steps) if show_steps else ():
        print(f"{project.name}: {ended - began:5.2f} s  {line[:100]}", file=sys.stderr)
    return steps[-1][0] - steps[0][0]


def one_round(checkout: Path, show_steps: bool) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as name:
        scratch, home = Path(name), Path(name, "home")
        project = shutil.copytree(checkout, scratch / checkout.name, symlinks=True)
        twin = shutil.copytree(checkout, scratch / "on-host", symlinks=True)
        plan = make_plan(project, None, None)
        Builder(project, home, RUN_ID, lambda _: None, 1800, threading.Event()).layer(plan.layers)
        host = on_host(twin, plan.commands, scratch)
        return host, in_jevbox(project, home, show_steps), in_jevbox(project, home, show_steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("checkouts", nargs="+", type=Path, metavar="CHECKOUT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", action="store_true", help="also print the time of each step")
    args = parser.parse_args()
    rows = []
    for checkout in map(Path.resolve, args.checkouts):
        if not (checkout / "uv.lock").is_file():
            parser.error(f"{checkout} has no uv.lock")
        rounds = [one_round(checkout, args.steps) for _ in range(args.rounds)]
        host, cold, changed = map(statistics.median, zip(*rounds, strict=True))
        target = tables.under(checkout.name, cold, 1.5 * host + 5)
        times = map(tables.duration, (host, cold, changed))
        rows.append([checkout.name, *times, target.wanted, target.result])
    head = ["Project", "`uv sync`", "Cold set-up", "Changed lock file", "Cold target", ""]
    tables.show("Set-up", f"Medians of {args.rounds} rounds.", head, rows)


if __name__ == "__main__":
    main()
