"""Uses of the call stack that end in a message or a label, and so decide no result."""

from itertools import islice

from harness.verify.review.parsing.source import Source
from harness.verify.review.terms import Term, vocabulary

_LABELS = vocabulary("stack __module__ __traceback__")
_LOGGING = vocabulary("warn warn_explicit warning debug captureStackTrace")
_LONGEST = 500  # terms that are read of one function


def only_describes(source: Source, term: Term, hops: int = 3) -> bool:
    """Whether all that comes of a value is a warning, an error's trace or a type's module."""
    statement = _statement(term)
    if statement.callee in _LOGGING or _only_labels(statement):
        return True
    variable = source.variable(statement[0]) if statement.kind in ("declare", "assign") else None
    if not (hops and variable) or variable.scope.kind != "function":
        return False
    terms = list(islice(variable.scope.walk(), _LONGEST))
    named = (each for each in terms if each.kind == "name" and each.text == variable.name)
    uses = [use for use in named if _statement(use) is not statement]
    is_whole = bool(uses) and len(terms) < _LONGEST and len(uses) < 10
    return is_whole and all(only_describes(source, use, hops - 1) for use in uses)


def _statement(term: Term) -> Term:
    """The one that a term is in, past the branches of any conditional expression."""
    statement = term.statement
    while (choice := statement.guard) and choice.statement is not choice:
        statement = choice.statement
    return statement


def _only_labels(statement: Term) -> bool:
    if statement.kind == "if":
        steps = [step for branch in statement.parts[1:3] for step in branch.parts]
        return bool(steps) and all(map(_only_labels, steps))
    return (
        statement.kind == "assign"
        and statement[0].kind == "member"
        and statement[0].text in _LABELS
    )
