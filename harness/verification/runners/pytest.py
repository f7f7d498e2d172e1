"""pytest, through a plugin that rides on PYTHONPATH and so is found behind make or a script."""

from collections.abc import Mapping
from dataclasses import replace

from harness.verification.report import Report, trim
from harness.verification.runners import python
from harness.verification.runners.runner import Hooks, Results, Rig

_PYTEST = python.starting(r"(?:\S*/)? (?:pytest|py\.test|pytest-3)")


def is_pytest(command: str) -> bool:
    return _PYTEST.search(command) is not None


class Pytest:
    name = "pytest"

    def recognises(self, command: str) -> bool:
        return is_pytest(command)

    def instrument(self, rig: Rig) -> Hooks:
        return python.hooks(rig)

    def read(self, rig: Rig, reports: Mapping[str, bytes], run: Report) -> Results:
        results = python.read(self.name, rig, reports)
        return results if results.cases or results.victim else replace(results, broken=_broken(run))


def _broken(run: Report) -> str | None:
    if run.exit_code == 5:
        return "pytest collected no tests. Give a test command that names them."
    if run.exit_code in (3, 4):
        ending = trim(run.output.strip(), 500)
        return f"pytest could not use its arguments, settings or plugins: {ending}"
    return None
