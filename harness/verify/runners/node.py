"""JavaScript's test runners. One preload finds them all, and they all write the same journal."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Annotated

from pydantic import BaseModel, Field

from harness.eventlog.report import Report, TestStatus
from harness.task.testfiles import is_test_file
from harness.verify.runners.runner import (
    Case,
    Hooks,
    Results,
    Runner,
    RunPlan,
    cut_short,
    injected_folder,
)

FEW_VICTIMS = 2  # in one file; after these the whole file fails, since each costs another run
_SHIMMED = ("node", "jest", "mocha")  # Debian's scripts name node by its full path
_START = r"""(?:^|[;&|(\n])\s*(?:(?:\w+=(?:"[^"]*"|'[^']*'|[^\s"'])*|npx|c8|nyc)\s+)*(?:\S*/)?"""


@dataclass
class OnNode(Runner):
    """A runner that the preload finds.

    No command is sure to leave its report: it may be set up with a framework that has no hook.
    """

    name: str

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results | None:
        journals = [_parse(self.name, data) for data in reports.values()]
        cases = [case for journal in journals for case in journal.cases]
        collected = [test for journal in journals for test in journal.collected]
        problem = next((problem for journal in journals for problem in journal.problems), None)
        if not (cases or collected or problem):
            return None
        # What half-loaded code declared would hide that its tests are new, once it does load.
        unloaded = {case.id for case in cases if case.kind == "collection"}
        return Results(
            [case for case in cases if unloaded.isdisjoint(_scopes(case.id))],
            [test for test in collected if unloaded.isdisjoint(_scopes(test))],
            withheld=next((journal.withheld for journal in journals if journal.withheld), 0),
            problem=problem,
            victim=_victim(journals, plan),
        )


@dataclass
class Node(OnNode):
    """node:test. It also injects the hooks of the other JavaScript runners."""

    name: str = "node"
    pattern = re.compile(rf"{_START}node(?:[ \t]+-[^\s;&|]+)*?[ \t]+--test(?![^\s;&|)])")

    def instrument(self, plan: RunPlan) -> Hooks:
        settings = {
            "seconds": plan.seconds,
            "fatal": plan.fatal,
            "selection": plan.selection and asdict(plan.selection),
            "sources": [path for path in plan.tree.changed if not is_test_file(path)],
        }
        files = dict(injected_folder("node", ".cjs", ".mjs", ".sh"))
        files["settings.json"] = json.dumps(settings)
        shim = files.pop("shim.sh")
        preload = f"--require={plan.folder}/node/preload.cjs"
        return Hooks(
            files={f"node/{name}": text for name, text in files.items()},
            shims=dict.fromkeys(_SHIMMED, shim),
            env={"NODE_OPTIONS": f'"{preload}${{NODE_OPTIONS:+ $NODE_OPTIONS}}"'},
        )


class _Line(BaseModel):
    """A line of a journal, as `injected/node/journal.cjs` writes it. Each sets a few fields."""

    id: str | None = None
    outcome: TestStatus = "error"
    message: str = ""
    trace: str = ""
    kind: str = ""
    places: str = ""
    seconds: Annotated[float, Field(allow_inf_nan=False)] | None = None
    collected: str | None = None
    at: str | None = None  # the test or file to blame, should the process of `file` die now
    file: str = ""
    left: str | None = None  # a file that is done with
    hung: str | None = None
    problem: str | None = None
    withheld: Annotated[int, Field(ge=-(1 << 31), le=1 << 32)] | None = None  # the leader's last


@dataclass
class _Journal:
    cases: list[Case] = field(default_factory=list)
    collected: list[str] = field(default_factory=list)
    unfinished: dict[str, str] = field(default_factory=dict)  # file: where it was, latest last
    hung: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    withheld: int | None = None

    def add(self, line: _Line) -> None:
        if line.id is not None:
            details = (line.message, line.trace, line.kind, line.places, line.seconds or 0.0)
            self.cases.append(Case(line.id, line.outcome, *details))
        elif line.collected is not None:
            self.collected.append(line.collected)
        elif line.at is not None:
            self.unfinished.pop(line.file, None)
            self.unfinished[line.file] = line.at
        elif line.left is not None:
            self.unfinished.pop(line.left, None)
        elif line.hung is not None:
            self.hung.append(line.hung)
        elif line.problem is not None:
            self.problems.append(line.problem[:1000])
        elif line.withheld is not None:
            self.withheld = line.withheld


def _parse(tool: str, data: bytes) -> _Journal:
    journal = _Journal()
    try:
        for text in data.splitlines():
            # JavaScript's strings may hold half a surrogate pair, which only this parser accepts.
            fields = json.loads(text.decode("utf-8", "replace"), object_hook=_encodable)
            journal.add(_Line.model_validate(fields))
    except (ValueError, RecursionError):
        journal.withheld = None
    if journal.withheld is None or journal.unfinished:
        journal.problems.append(cut_short(tool))
    return journal


def _encodable(fields: dict[str, object]) -> dict[str, object]:
    return {
        key: value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value
        for key, value in fields.items()
    }


def _scopes(test: str) -> Iterator[str]:
    """The file and the outer suites that hold a test."""
    names = test.split("::", 8)
    return ("::".join(names[:depth]) for depth in range(1, len(names)))


def _victim(journals: list[_Journal], plan: RunPlan) -> str | None:
    hung = [test for journal in journals for test in journal.hung]
    dying = [test for journal in journals for test in reversed(journal.unfinished.values())]
    victim = next((test for test in hung + dying if test not in plan.fatal), None)
    if victim is None:
        return None
    path = victim.partition("::")[0]
    earlier = sum(test.startswith(f"{path}::") for test in plan.fatal)
    return path if earlier >= FEW_VICTIMS else victim
