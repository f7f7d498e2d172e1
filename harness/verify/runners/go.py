"""`go test`. The work is done by `injected/wrappers/go.py`."""

from collections.abc import Mapping

from harness.eventlog.report import Report
from harness.verify.runners import journal
from harness.verify.runners.runner import Hooks, Results, Runner, RunPlan
from harness.verify.runners.wrapping import invocation, wrap

_TESTS = invocation(
    "go", r"test (?![^\s;&|)]) (?![^;&|\n]*[ ]--?(?:c|n|list|fuzz|h|help)(?![\w-]))"
)


class Go(Runner):
    name = "go"
    pattern = _TESTS

    def instrument(self, plan: RunPlan) -> Hooks:
        return wrap(plan, ("go", "gotest", "transcript"), ("go",), _TESTS)

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results | None:
        runs = [journal.parse(data, "go test") for data in reports.values()]
        tested = any(path.endswith("_test.go") for path in plan.tree.original_paths)
        if not (tested or run.exit_code or any(each.withheld for each in runs)):
            runs.append(journal.BUILT)
        return journal.merged(runs)
