"""Measures `jevbox batch` against the bound that its slots and this machine's CPUs allow.

    python benchmarks/batch.py [--tasks 200]

Each task has its own checkout with one bug. The scripted model takes 1 s a reply, and gives two: an
edit, then `finish`. A task starts two containers, one to work in and one to verify in.

No schedule can end sooner than the largest of these, which is the bound:

    model   replies x 1 s / model slots
    exec    seconds that runs held an exec slot / exec slots
    CPU     CPU seconds of the whole machine, so the engine's too / CPUs

CPU time is that of the whole machine, so run this on an idle one: other work would raise the bound.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness.eventlog import open_store
from harness.eventlog.record import Moved, Queued
from harness.model.scripted import Request, ScriptedServer, Turn, call, slow
from sandbox.runtime import engine, images

REPLY_SECONDS = 1
REPLIES = 2


def script(request: Request) -> Turn:
    edited = any(message["role"] == "assistant" for message in request["messages"])
    edit = call("edit_file", path="calc.py", old="a - b", new="a + b")
    return slow(REPLY_SECONDS, call("finish", summary="Fixed.") if edited else edit)


def busy_seconds() -> float:
    """CPU time that the machine has spent so far, on anything."""
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Measured:
    seconds: float
    cpu_seconds: float
    megabytes: float
    calls: int
    peak_calls: int
    lines: list[dict[str, object]]


class Trial:
    """Some tasks, and a JEV_HOME for their runs."""

    def __init__(self, folder: Path, count: int, options: list[str]) -> None:
        self.folder, self.count, self.options = folder, count, options
        for number in range(count):
            (folder / str(number)).mkdir(parents=True)
            (folder / f"{number}/calc.py").write_text(f"def add{number}(a, b):\n    return a - b\n")
        task = {"goal": "Make it add.", "verify": "grep -q 'a + b' calc.py"}
        lines = (json.dumps(task | {"workspace": str(number)}) for number in range(count))
        (folder / "tasks.jsonl").write_text("\n".join(lines))
        self.store = open_store(folder / "home")

    def run(self, kill_after: int | None = None) -> Measured:
        command = [sys.executable, "-m", "harness", "batch", str(self.folder / "tasks.jsonl")]
        with ScriptedServer(script, keep=False) as server:
            env = {"JEV_HOME": str(self.store.home), "JEV_MODEL": "scripted"}
            began, busy = time.monotonic(), busy_seconds()
            process = subprocess.Popen(
                [*command, "--json", *self.options],
                env=os.environ | env | {"JEV_BASE_URL": server.base_url},
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            lines = []
            for line in process.stdout or ():
                lines.append(json.loads(line))
                if len(lines) == kill_after:
                    process.kill()
                    break
            _, _, usage = os.wait4(process.pid, 0)
            seconds, cpu = time.monotonic() - began, busy_seconds() - busy
        return Measured(seconds, cpu, usage.ru_maxrss / 1024, server.count, server.peak, lines)

    def complete(self, measured: Measured) -> bool:
        """Whether each task has one run, one verified line, and its fix in its checkout."""
        verified = sum(line["outcome"] == "verified" for line in measured.lines)
        fixed = sum("a + b" in path.read_text() for path in self.folder.glob("*/calc.py"))
        return verified == fixed == len(self.store.runs()) == self.count

    def left_over(self) -> int:
        runs = {run.id for run in self.store.runs()}
        engine.settle()
        with engine.session("list containers") as api:
            rows = api.containers(all=True, filters={"label": engine.RUN_LABEL})
        return sum(row["Labels"][engine.RUN_LABEL] in runs for row in rows)

    def exec_seconds(self) -> float:
        """Time in ACTING and COMPLETING, less the waits. The baseline's check is left out."""
        total = since = 0.0
        for run in self.store.runs():
            for record in self.store.records(run, kinds=[Moved.kind, Queued.kind]):
                if getattr(record.event, "source", None) in ("ACTING", "COMPLETING"):
                    total += record.at - since
                since = record.at
        return total


def main() -> None:
    cpus = os.cpu_count() or 1
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--model-slots", type=int, default=8)
    parser.add_argument("--exec-slots", type=int, default=cpus)
    args = parser.parse_args()
    options = [f"--model-slots={args.model_slots}", f"--exec-slots={args.exec_slots}"]
    few = max(args.tasks // 5, 2)
    images.default_image(print)

    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(Path(scratch, "whole"), args.tasks, options)
        whole = trial.run()
        bounds = {
            "model": args.tasks * REPLIES * REPLY_SECONDS / args.model_slots,
            "exec": trial.exec_seconds() / args.exec_slots,
            "CPU": whole.cpu_seconds / cpus,
        }
        ratio = whole.seconds / max(bounds.values())
        smaller = Trial(Path(scratch, "smaller"), few, options)
        small = smaller.run()
        broken = Trial(Path(scratch, "killed"), few, options)
        killed, again = broken.run(kill_after=few // 2), broken.run()

        peak = max(each.peak_calls for each in (whole, small, killed, again))
        left = sum(each.left_over() for each in (trial, smaller, broken))
        skipped = sum(bool(line["skipped"]) for line in again.lines)
        print(f"{args.tasks} tasks, {cpus} CPUs, {' '.join(options)}")
        print("bounds:", ", ".join(f"{name} {value:.1f} s" for name, value in bounds.items()))
        print(f"CPU for each task: {whole.cpu_seconds / args.tasks:.2f} s")
        checks = {
            f"took {whole.seconds:.1f} s, {ratio:.2f} times the bound": ratio <= 1.25,
            "every task was verified and applied": trial.complete(whole)
            and smaller.complete(small),
            f"at most {peak} model calls at once": peak <= args.model_slots,
            f"peak memory: {small.megabytes:.0f} MB for {few} tasks, {whole.megabytes:.0f} MB "
            f"for {args.tasks}": whole.megabytes <= 1.1 * small.megabytes,
            f"SIGKILL after {few // 2} of {few} tasks, then a second batch: {skipped} skipped, "
            f"{killed.calls + again.calls - few * REPLIES} calls repeated": broken.complete(again),
            f"{left} containers left": not left,
        }
    for text, held in checks.items():
        print("ok    " if held else "FAILED", text)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
