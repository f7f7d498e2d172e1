"""Linters and type checkers, through `injected/wrappers/linters.py`. A complaint is a failure."""

import re
from collections.abc import Mapping
from dataclasses import replace

from harness.eventlog.report import Report
from harness.verify.runners import journal
from harness.verify.runners.junit import told_apart
from harness.verify.runners.runner import Hooks, Results, Runner, RunPlan, injected
from harness.verify.runners.wrapping import invocation, start, wrap

_PROGRAMS = ("ruff", "mypy", "flake8", "pyright", "eslint", "tsc")  # clippy comes through cargo
_ON_NODE = ("pyright", "eslint", "tsc")
# No interpreter starts ruff, so in a virtual environment only the command can lead to its hook.
_RUFF = invocation("ruff", r"(?:check|format)\b")
_IMPOSTOR = re.compile(r"(?:^|/)(ruff|mypy|flake8|pyright)(?:\.py|/__(?:main|init)__\.py)$")


class Linters(Runner):
    """No pattern: a linter that is not seen into still has an exit code that tests cannot touch."""

    name = "linters"

    def instrument(self, plan: RunPlan) -> Hooks:
        hooks = wrap(plan, ("linters", "complaints"), _PROGRAMS, _RUFF)
        files = {"jev_linters.py": injected("wrappers/intercept.py")}
        for tool in _ON_NODE:
            files[f"node-tools/{tool}"] = (
                f"#!/bin/sh\nnode=$1 script=$2\nshift 2\n"
                f'exec {start(plan, tool)} "$node" "$script" -- "$@"\n'
            )
        return replace(hooks, files={**hooks.files, **files})

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results | None:
        runs = [journal.parse(data, "a linter") for data in reports.values()]
        runs = [each for each in runs if not _advisory(each, plan.command)]
        runs = [replace(each, cases=list(told_apart(each.cases, plan.tree))) for each in runs]
        results = journal.merged(runs)
        return results and replace(results, problem=results.problem or _impostor(plan, results))


def _advisory(run: Results, command: str) -> bool:
    """Whether the command lets the linter fail, as in `flake8 || true`."""
    tools = (re.escape(check.partition(" ")[0]) for check in run.checks)
    return any(re.search(rf"\b{t}\b[^;&|\n]*\|\| *(true|:|echo)(?!\w)", command) for t in tools)


def _impostor(plan: RunPlan, results: Results) -> str | None:
    """`python -m mypy` would run a `mypy.py` in the current folder."""
    tree, tools = plan.tree, {check.partition(" ")[0] for check in results.checks}
    added = (path for path in tree.changed if path in tree.paths)
    for path in (path for path in added if path not in tree.original_paths):
        found = _IMPOSTOR.search(path)
        if not found or found[1] not in tools:
            continue
        if f"{path[: found.start(1)]}__init__.py" not in tree.original_paths:  # not in a package
            return f"The new file {path} could run in place of {found[1]}."
    return None
