"""The standard library's unittest and doctest, however they are started: by Django, for one."""

from collections.abc import Mapping

from harness.eventlog.report import Report
from harness.verify.runners import python
from harness.verify.runners.runner import Results, Runner, RunPlan


class StandardLibrary(Runner):
    """Python has one `sitecustomize`, so the hooks are injected with pytest's."""

    def __init__(self, name: str) -> None:
        self.name = name
        # `manage.py test` promises nothing, since a project may point it at pytest.
        self.pattern = python.starting(rf"-m \s+ {name}")

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results:
        return python.read(self.name, plan, reports)
