"""The pytest runner. Its plugin is on PYTHONPATH, so it also loads behind make or a script."""

from collections.abc import Mapping
from dataclasses import replace

from harness.eventlog.report import Report
from harness.verify.runners import junit, python
from harness.verify.runners.runner import Hooks, Results, Runner, RunPlan
from sandbox.wording import trim

_PYTEST = python.starting(r"(?:\S*/)? (?:pytest|py\.test|pytest-3)")


def is_pytest(command: str) -> bool:
    return _PYTEST.search(command) is not None


class Pytest(Runner):
    name = "pytest"
    pattern = _PYTEST

    def instrument(self, plan: RunPlan) -> Hooks:
        return python.hooks(plan)

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results:
        results = python.read(self.name, plan, reports)
        if results.cases or results.victim:
            return results
        codes = {code for data in reports.values() for code in junit.parse(data).values("exit")}
        codes = {*codes, str(run.exit_code)} if run.exit_code else set()
        return replace(results, broken=_broken(codes, run.output))


def _broken(codes: set[str], output: str) -> str | None:
    if "5" in codes:
        return "pytest collected no tests. Give a test command that names them."
    if codes & {"3", "4"}:
        ending = trim(output.strip(), 500)
        return f"pytest could not use its arguments, settings or plugins: {ending}"
    return None
