"""What a batch prints once all the agents that have one task have ended."""

from collections.abc import Iterator, Sequence

from harness.batch.scheduler import TaskResult
from harness.cli.output import line
from harness.insight.formatting import dollars, duration, worker

_HEADINGS = ("agent", "run", "outcome", "findings", "files", "turns", "tokens", "cost", "time")
_WORDS = 3  # the columns that are not figures


class Rivals:
    def __init__(self) -> None:
        self._ended: dict[str, TaskResult] = {}  # by key, until the last of their rivals ends

    def compared_after(self, ending: TaskResult) -> list[str]:
        """The lines that compare this task's runs, if this was the last of them."""
        if not ((job := ending.job) and job.rivals):
            return []
        self._ended[job.key] = ending
        if not all(key in self._ended for key in job.rivals):
            return []
        endings = [self._ended.pop(key) for key in job.rivals]
        if not (results := [ending.result for ending in endings if ending.result]):
            return []
        lines = [*_table(endings), f"side by side: jevbox view {results[0].run_id}"]
        if any(result.changed_files for result in results) and not any(r.applied for r in results):
            lines.append("no patch was applied; pick one: jevbox apply RUN")
        return [f"  {text}" for text in lines]


def _table(endings: Sequence[TaskResult]) -> Iterator[str]:
    rows = [_HEADINGS, *map(_row, endings)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        words = map(str.ljust, row[:_WORDS], widths)
        yield "  ".join([*words, *map(str.rjust, row[_WORDS:], widths[_WORDS:])])


def _row(ending: TaskResult) -> tuple[str, ...]:
    agent = line(worker(ending.job.task), 40) if ending.job else ""
    if not (result := ending.result):
        return agent, "-", ending.outcome, *("-" for _ in _HEADINGS[_WORDS:])
    used, outcome = result.state.usage, ending.outcome + (", applied" if result.applied else "")
    counts = len(result.state.findings), len(result.changed_files), used.turns, used.tokens
    figures = (*map("{:,}".format, counts), dollars(used.cost), duration(used.seconds))
    return agent, result.run_id, outcome, *figures
