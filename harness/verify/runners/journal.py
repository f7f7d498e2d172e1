"""Reading what `injected/wrappers/journal.py` wrote, which may have been cut short. No I/O."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict, ValidationError

from harness.verify.runners.runner import Case, Results, cut_short

BUILT = Results([Case(".", "passed")])  # all that can be said of a project with no tests


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    case: Case | None = None
    collected: list[str] = []
    check: str | None = None
    problem: str | None = None
    broken: str | None = None
    withheld: int = 0
    end: bool = False


def parse(data: bytes, tool: str) -> Results:
    """One run of a tool, up to the first fault."""
    entries = []
    for line in data.splitlines():
        try:
            entries.append(_Entry.model_validate_json(line))
        except ValidationError:
            entries.append(_Entry())
            break
    problem = _first(entry.problem for entry in entries)
    if not (entries and entries[-1].end):
        problem = cut_short(tool)
    return Results(
        cases=[entry.case for entry in entries if entry.case],
        collected=[test for entry in entries for test in entry.collected],
        checks=[entry.check for entry in entries if entry.check],
        withheld=entries[-1].withheld if entries else 0,
        problem=problem,
        broken=_first(entry.broken for entry in entries),
    )


def merged(runs: list[Results]) -> Results | None:
    """None if they say nothing. What one run skips, another may run: `cargo test -- --ignored`."""
    cases = [case for run in runs for case in run.cases]
    ran = {case.id for case in cases if case.outcome != "skipped"}
    results = Results(
        cases=[case for case in cases if case.outcome != "skipped" or case.id not in ran],
        collected=[test for run in runs for test in run.collected],
        checks=[check for run in runs for check in run.checks],
        withheld=next((run.withheld for run in runs if run.withheld), 0),
        problem=_first(run.problem for run in runs),
        broken=_first(run.broken for run in runs),
    )
    said = results.cases or results.collected or results.checks or results.problem or results.broken
    return results if said else None


def _first(notes: Iterable[str | None]) -> str | None:
    return next((note[:1000] for note in notes if note), None)
