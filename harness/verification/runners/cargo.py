"""`cargo test` and `cargo nextest run`. The work is done by `planted/wrappers/cargo.py`."""

from collections.abc import Mapping

from harness.verification.report import Report
from harness.verification.runners import journal, junit
from harness.verification.runners.runner import Hooks, Results, Rig
from harness.verification.runners.wrapping import invocation, wrap

_OPTIONS = r"(?:[-+]\S+[ ]+)*"
_HOOKED = invocation("cargo", rf"{_OPTIONS} (?:test|t|nextest|clippy) (?![\w-])")
_TESTS = invocation(
    "cargo",
    rf"{_OPTIONS} (?:test|t|nextest[ ]+run) (?![\w-]) (?![^;&|\n]*[ ](?:--no-run|--list|--help))",
)


class Cargo:
    name = "cargo"

    def recognises(self, command: str) -> bool:
        return _TESTS.search(command) is not None

    def instrument(self, rig: Rig) -> Hooks:
        return wrap(rig, ("cargo", "libtest", "rustdoc"), ("cargo",), _HOOKED)

    def read(self, rig: Rig, reports: Mapping[str, bytes], run: Report) -> Results | None:
        runs = [
            _nextest(data, rig) if name.endswith(".xml") else journal.parse(data, "cargo")
            for name, data in reports.items()
        ]
        return journal.merged(runs)


def _nextest(data: bytes, rig: Rig) -> Results:
    xml = junit.parse(data)
    problem = None if xml.complete else "nextest's report is cut short or is not valid JUnit XML."
    return Results(list(junit.told_apart(xml.cases, rig.tree)), problem=problem)
