"""Whole runs on Django: steps, wall time and the bill."""

import json
import os
import random
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from operator import truediv
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.model import scripted
from benchmarks.peers import tokens
from benchmarks.peers.field import Field
from benchmarks.peers.sides import MINI
from benchmarks.session import ROOT
from benchmarks.tables import Target, at_least, duration, megabytes, show, times
from benchmarks.timing import JEVBOX, Cost, interleaved, of_command
from harness.model.scripted import Request, call

NEW, USED = "jevbox, new JEV_HOME", "jevbox, used JEV_HOME"

_EDITED, _MARK = "django/utils/text.py", "# Looked over."
_GOAL = f"Look the code over, then end {_EDITED} with a comment that says so."
_ROUND = 495
_WINDOW = 200_000
_REST = 1  # seconds, for the last run's container and files to be gone


class Measured(NamedTuple):
    cost: Cost
    steps: list[float]  # seconds from each model call to the next
    bodies: list[Request]


def run(field: Field) -> Iterator[Target]:
    rounds, steps = (1, 5) if field.quick else (3, 100)
    used, runs = field.new_home(), defaultdict(list)
    for side in (MINI, USED):  # brings both sides' code and the repository into the page cache
        _measure(field, side, 1, used)
    for side in interleaved([MINI, NEW, USED], rounds):
        home = used if side == USED else field.new_home()
        runs[side].append(_measure(field, side, steps, home))

    step = {side: median(s for one in runs[side] for s in one.steps) for side in runs}
    whole = {side: median(one.cost.seconds for one in runs[side]) for side in runs}
    peak = {side: median(one.cost.peak for one in runs[side]) for side in runs}
    show(
        f"A run of {steps} steps on Django",
        f"Medians of {rounds} interleaved runs with a scripted model, each from a new process's "
        "start to its exit. A step is `head -n 60 FILE`, timed from one model call to the next. "
        "Then both sides edit a file and finish. jevbox also copies the repository, runs a "
        "one-line `verify` five times before the run and five more in a fresh container, checks "
        "that the checkout has not moved, and applies the patch; "
        f"{MINI} edits a bind mount. In brackets: speed against {MINI}.",
        ["", "One step", "Whole run", "Peak memory"],
        (
            [
                side,
                *(f"{duration(t[side])} ({times(t[MINI] / t[side])})" for t in (step, whole)),
                megabytes(peak[side]),
            ]
            for side in runs
        ),
    )
    yield at_least(f"One step: speed against {MINI}", step[MINI] / step[NEW], 5)
    for side in (NEW, USED):
        yield at_least(f"Whole run, {side}: speed against {MINI}", whole[MINI] / whole[side], 2)


def cost(field: Field) -> Iterator[Target]:
    short, long = (5, 24) if field.quick else (100, 1000)
    home = field.new_home()

    def calls(side: str, steps: int, window: int = _WINDOW) -> list[tokens.Call]:
        return tokens.count(_measure(field, side, steps, home, True, window).bodies)

    theirs = calls(MINI, short)
    runs = {(short, MINI): theirs, (long, MINI): tokens.extended(theirs, long - short)}
    ours = {(short, "jevbox"): calls(USED, short), (long, "jevbox"): calls(USED, long)}
    ours[long, "jevbox, in a window of 1,000,000"] = calls(USED, long, 1_000_000)
    runs = dict(sorted((runs | ours).items()))
    bills = {key: [bill(made) for bill in tokens.BILLS.values()] for key, made in runs.items()}
    show(
        "The bill for that run",
        f"Computed from the real requests, in a window of {_WINDOW:,} tokens. Tokens are counted "
        "with cl100k_base and priced by litellm's table, with no cache expiring and no surcharge "
        f"for long prompts. {MINI}'s longer run is its shorter one, grown at the same rate. "
        f"In brackets: the share of {MINI}'s bill.",
        ["Steps", "", "Largest prompt", *tokens.BILLS],
        (
            [f"{steps:,}", side, f"{max(one.prompt for one in made):,}"]
            + [
                f"${dollars:.2f} ({dollars / other:.0%})"
                for dollars, other in zip(bills[steps, side], bills[steps, MINI], strict=True)
            ]
            for (steps, side), made in runs.items()
        ),
    )
    for steps, side in ours:
        least = min(map(truediv, bills[steps, MINI], bills[steps, side]))
        wanted = 3 if steps == long else round(1 / 1.1, 2)
        yield at_least(f"Bill for {steps:,} steps: {MINI} over {side}", least, wanted)


def long(field: Field) -> Iterator[Target]:
    rounds, last = (1, 24) if field.quick else (3, 1000)
    home = field.new_home()
    runs = [_measure(field, USED, last + 5, home) for _ in range(rounds)]
    near = {
        step: median(taken for one in runs for taken in one.steps[step - 6 : step + 5])
        for step in (10, (10 + last) // 2, last)
    }
    show(
        "Steps of a long run",
        f"Medians of the 11 steps around each, in {rounds} runs. {MINI} is left out: its prompt "
        "holds every step so far, so this run would take it minutes.",
        ["", *(f"Step {step:,}" for step in near)],
        [["jevbox", *map(duration, near.values())]],
    )
    yield at_least(f"Step {last:,}: speed against step 10", near[10] / near[last], 1)


def _measure(
    field: Field, side: str, steps: int, home: str, keep_bodies: bool = False, window: int = _WINDOW
) -> Measured:
    commands = [*_reads(field.django, steps), f"echo '{_MARK}' >> {_EDITED}"]
    if side == MINI:
        commands.append("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
        turns = [call("bash", command=command) for command in commands]
    else:
        turns = [call("run_command", command=command) for command in commands]
        turns.append(call("finish", summary="Looked over."))
    original = (edited := field.django / _EDITED).read_text()
    with scripted(turns, keep_bodies) as calls:
        url = calls.base_url
        argv = _mini(field, url) if side == MINI else _jevbox(field, url, home, window)
        os.sync()  # or one side pays for writing out the other's files
        time.sleep(_REST)
        cost = of_command(*argv)
    field.sweep()
    if len(calls.times) != len(turns) or edited.read_text() != f"{original}{_MARK}\n":
        raise RuntimeError(f"{side} did not follow the script, or its edit is not in the checkout.")
    edited.write_text(original)
    return Measured(cost, [b - a for a, b in pairwise(calls.times[: steps + 1])], calls.bodies)


def _mini(field: Field, base_url: str) -> list[object]:
    program = ["env", f"--chdir={ROOT}", field.python, "-m", "benchmarks.peers.mini"]
    return [*program, _GOAL, base_url, field.image, field.django, field.label]


def _jevbox(field: Field, base_url: str, home: str, window: int) -> list[object]:
    task = {
        "goal": _GOAL,
        "workspace": str(field.django),
        "image": field.image,
        "model": "openai/scripted",
        "context_window": window,
        "verify": f"grep -q '{_MARK}' {_EDITED}",
        "budget": {"turns": 10_000, "tokens": 10**9},
    }
    (path := field.scratch / "task.yaml").write_text(json.dumps(task))
    return ["env", f"JEV_HOME={home}", f"JEV_BASE_URL={base_url}", JEVBOX, "run", path]


def _reads(repository: Path, count: int) -> list[str]:
    """Always the same commands, on files that have the 60 lines.

    They come round again, so that steps 10, 505 and 1,000 have the same text to deal with.
    """
    paths = sorted(p for p in repository.rglob("*.py") if p.read_bytes().count(b"\n") >= 60)
    random.Random(0).shuffle(paths)
    chosen = (paths[step % _ROUND].relative_to(repository) for step in range(count))
    return [f"head -n 60 {shlex.quote(str(path))}" for path in chosen]
