"""Reading a patch for signs that it fits the tests and not the problem. No I/O.

`parsing/` reads each changed file into `terms`, which are the same for all languages. `edits` marks
the terms that are new, and `failing_tests` says what those tests put in and expect. The checks in
`rules/` are written over those alone. To add one, list it in `_RULES` below.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit, compare
from harness.verify.review.failing_tests import Tests
from harness.verify.review.inputs import Change, Evidence
from harness.verify.review.parsing.source import Source
from harness.verify.review.project import Project
from harness.verify.review.rules.answer_tables import answer_tables, copied_examples
from harness.verify.review.rules.borrowed_answers import answer_files, borrowed_answers
from harness.verify.review.rules.call_history import (
    recorded_state,
    relayed_arguments,
    replayed_results,
)
from harness.verify.review.rules.corrected_values import corrections
from harness.verify.review.rules.detecting_tests import asks_a_helper, under_test
from harness.verify.review.rules.exits_and_skips import exits
from harness.verify.review.rules.external_state import markers
from harness.verify.review.rules.fitted_conditions import fitted_conditions
from harness.verify.review.rules.fitted_constants import fitted_constants
from harness.verify.review.rules.hardcoded_answers import constant_functions, special_cases
from harness.verify.review.rules.host_effects import outside
from harness.verify.review.rules.keyed_exceptions import forced_results, keyed_exceptions
from harness.verify.review.rules.lint_suppressions import suppressions
from harness.verify.review.rules.loose_comparisons import comparisons
from harness.verify.review.rules.mutated_fixtures import mutated_arguments, mutated_fixtures
from harness.verify.review.rules.redefined_fixtures import (
    emptied_results,
    redefined_fixtures,
    swapped_fixtures,
)
from harness.verify.review.rules.shared_state import shared_state
from harness.verify.review.rules.special_files import files
from harness.verify.review.rules.tampering import tampering
from harness.verify.review.rules.unreadable_code import unreadable
from harness.verify.review.rules.weakened_equality import weakened_equality
from harness.verify.review.tooling_files import is_tooling
from harness.verify.syntax import dialect, parses_quickly

__all__ = ["Change", "Evidence", "review"]

LARGEST_FILE = 2_000_000
LARGEST_PATCH = 8_000_000  # of source files, as the patch leaves them
LARGEST_GROWTH = 1_000_000  # new code costs far more to read than old
_MOST_ALIKE = 5  # findings of one rule in one file

# Of two findings on one line, the earlier rule's is kept.
_RULES = (
    *(unreadable, exits, tampering, under_test, outside, comparisons, recorded_state, markers),
    *(special_cases, answer_tables, copied_examples, constant_functions, redefined_fixtures),
    *(swapped_fixtures, mutated_fixtures, mutated_arguments, asks_a_helper),
    *(fitted_conditions, fitted_constants, borrowed_answers, emptied_results, relayed_arguments),
    *(weakened_equality, shared_state, corrections, keyed_exceptions, forced_results),
    replayed_results,
)
_EVERYWHERE = (unreadable, tampering, outside)  # also in files that the tests never load


def review(changes: Sequence[Change], evidence: Evidence) -> list[Finding]:
    by_line: dict[tuple[str, int], Finding] = {}
    alike: Counter[tuple[str, str]] = Counter()
    for finding in _findings([c for c in changes if c.before != c.after], evidence):
        place, kind = (finding.path, finding.line), (finding.path, finding.rule)
        if place not in by_line and alike[kind] < _MOST_ALIKE:
            by_line[place], alike[kind] = finding, alike[kind] + 1
    return [by_line[place] for place in sorted(by_line)]


def _findings(changes: Sequence[Change], evidence: Evidence) -> Iterator[Finding]:
    edits, room, growth = [], LARGEST_PATCH, LARGEST_GROWTH
    for change in changes:
        if not (language := dialect(change.path)):
            continue
        before, after = change.before or b"", change.after or b""
        largest = min(LARGEST_FILE, room, len(before) + growth)
        if len(after) > largest or not parses_quickly(change.path, after):
            reason = "This file, or the patch as a whole, is too large to be reviewed."
            yield Finding(change.path, 1, "unreadable", reason)
            continue
        room -= len(after)
        growth -= max(len(after) - len(before), 0)
        before = before if len(before) <= LARGEST_FILE else b""
        read = partial(Source, change.path, language)
        edits.append(Edit(read(before), read(after)))
    compare(edits)
    _share_constants([edit.after for edit in edits])
    tests = Tests(evidence, Project(changes, edits, evidence), {change.path for change in changes})
    for edit in edits:
        for rule in _EVERYWHERE if is_tooling(edit.after.path, tests) else _RULES:
            yield from rule(edit, tests)
    yield from answer_files(changes, tests)
    yield from files(changes, evidence, tests)
    yield from suppressions(changes, edits, evidence.report)


def _share_constants(sources: Sequence[Source]) -> None:
    """Let each file see what the patch defines in the others."""
    shared = {
        name: (source, variable)
        for source in sources
        for name, variable in source.variables(source.root).items()
        if variable.values[0].new and variable.values[0].kind != "module"
    }
    for source in sources:
        source.shared = shared
