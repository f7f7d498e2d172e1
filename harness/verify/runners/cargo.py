"""`cargo test` and `cargo nextest run`. The work is done by `injected/wrappers/cargo.py`."""

import re
from collections.abc import Mapping

from harness.eventlog.report import Report
from harness.verify.runners import journal, junit
from harness.verify.runners.file_tree import Tree
from harness.verify.runners.runner import Hooks, Results, Runner, RunPlan
from harness.verify.runners.wrapping import invocation, wrap

_OPTIONS = r"(?:[-+]\S+[ ]+)*"
_HOOKED = invocation("cargo", rf"{_OPTIONS} (?:test|t|nextest|clippy) (?![\w-])")
_TESTS = invocation(
    "cargo",
    rf"{_OPTIONS} (?:test|t|nextest[ ]+run) (?![\w-]) (?![^;&|\n]*[ ](?:--no-run|--list|--help))",
)
_TEST_ATTRIBUTE = re.compile(rb"#\[[\w:]{0,40}test[\](]")


class Cargo(Runner):
    name = "cargo"
    pattern = _TESTS

    def instrument(self, plan: RunPlan) -> Hooks:
        return wrap(plan, ("cargo", "libtest", "rustdoc"), ("cargo",), _HOOKED)

    def read(self, plan: RunPlan, reports: Mapping[str, bytes], run: Report) -> Results | None:
        runs = [
            _nextest(data, plan) if name.endswith(".xml") else journal.parse(data, "cargo")
            for name, data in reports.items()
        ]
        if not (run.exit_code or any(each.withheld for each in runs) or _has_tests(plan.tree)):
            runs.append(journal.BUILT)
        return journal.merged(runs)


def _has_tests(tree: Tree) -> bool:
    """On the baseline, so that a patch cannot get by with switching them off."""
    sources = (tree.original(path) for path in tree.original_paths if path.endswith(".rs"))
    return any(_TEST_ATTRIBUTE.search(source or b"") for source in sources)


def _nextest(data: bytes, plan: RunPlan) -> Results:
    xml = junit.parse(data)
    problem = None if xml.complete else "nextest's report is cut short or is not valid JUnit XML."
    return Results(list(junit.told_apart(xml.cases, plan.tree)), problem=problem)
