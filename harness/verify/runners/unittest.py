"""The standard library's unittest and doctest, however they are started: by Django, for one."""

from collections.abc import Mapping

from harness.eventlog.report import Report
from harness.verify.runners import python
from harness.verify.runners.runner import Hooks, Results, RunPlan


class StandardLibrary:
    def __init__(self, name: str) -> None:
        self.name = name
        # `manage.py test` promises nothing, since a project may point it at pytest.
        self._command = python.starting(rf"-m \s+ {name}")

    def recognises(self, command: str) -> bool:
        return self._command.search(command) is not None

    def instrument(self, plan: RunPlan) -> Hooks:
        return Hooks()  # Python has one `sitecustomize`, so its hooks are injected with pytest's

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results:
        return python.read(self.name, plan, reports)
