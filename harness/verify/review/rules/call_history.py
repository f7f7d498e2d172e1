"""Results that depend on how often, or in what order, the code was called."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.constant_folding import UNKNOWN
from harness.verify.review.parsing.source import Source, is_receiver
from harness.verify.review.terms import Term, outcomes, parameters, refuses, results, vocabulary

_COUNTING = vocabulary(
    "fetch_add fetch_sub fetch_xor fetch_or fetch_not swap store replace set Add Swap Store add"
    " append push insert CompareAndSwap"
)
_DRAWING = frozenset(("next", "pop", "popleft", "shift", "pop_front", "remove", "__next__"))
_COPYING = vocabulary(
    "list dict copy deepcopy clone to_vec to_string to_owned slice structuredClone"
)
_ATOMIC = ("AddInt32", "AddInt64", "AddUint32", "AddUint64")


def recorded_state(edit: Edit, tests: Tests) -> Iterator[Finding]:
    source = edit.after
    uses = uses_of_names(edit)
    first = {term[0].text: term[1] for term in reversed(edit.added) if term.kind == "assign"}
    for name, changes in _records(edit).items():
        terms = [term for term, _ in changes]
        target = changes[0][1]
        drawn = next((term for term in terms if term.callee in _DRAWING), None)
        if drawn and _holds_answers(source, target, first):
            reason = f"`{name}` hands out prepared answers in turn, whatever the input is."
            yield edit.finding(drawn, "recorded-state", reason)
        # An object or a closure may have state. It is suspect only if it merely counts calls.
        counts = _only_counts(terms) and not any(map(_is_limited, uses[name]))
        counts |= any(_is_once(term, name) for term in terms)
        is_record = all(_is_tally(source, term, name) for term in terms)
        is_record &= counts or _is_shared(source, target)
        variable = source.variable(_base(target))
        reads = (
            use
            for use in uses[name][:50]
            if use.kind == "member" or source.variable(use) is variable
        )
        if is_record and any(steers(source, use, uses) for use in reads):
            reason = f"`{name}` records earlier calls, and the result depends on it."
            yield edit.finding(terms[0], "recorded-state", reason)


def relayed_arguments(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A round trip holds if one function keeps what it was given, and the other hands it back."""
    source, uses = edit.after, uses_of_names(edit)
    for name, changes in _records(edit).items():
        for change, target in changes[:5]:
            writer = change.inside("function")
            if not writer or writer.new or not tests.mention(writer.text):
                continue
            is_given = any(map(source.is_parameter, islice(change.parts[-1].walk(), 8)))
            if not (is_given and _is_copy(change.parts[-1])):
                continue
            # An object may keep what it is given, but not to get round a round trip.
            is_own = not _is_shared(source, target)
            if is_own and not any(function == writer.text for function, _ in tests.round_trips):
                continue
            for use in uses[name][:20]:
                reader = use.inside("function")
                if not reader or reader is writer or reader.new or not tests.mention(reader.text):
                    continue
                if is_own and not parameters(reader):
                    continue
                if (use.inside("return") or steers(source, use, uses)) and results(writer):
                    reason = f"`{reader.text}` hands back what `{writer.text}` kept in `{name}`."
                    yield edit.finding(change, "recorded-state", reason)


def replayed_results(edit: Edit, tests: Tests) -> Iterator[Finding]:
    """A cache finds an earlier result by the arguments. This finds one by its place in a log."""
    source, uses = edit.after, uses_of_names(edit)
    for name, changes in _records(edit).items():
        for change, _ in changes[:5]:
            function = change.inside("function")
            logged = change[1] if change.kind == "assign" else change
            if not function or function.new or logged.callee not in ("append", "push"):
                continue
            given = results(function)[:20] if parameters(function) else []
            if not any(each.shape == logged.parts[-1].shape for each in given):
                continue
            for result in (each for each in given if each.new):
                entry, guard = source.meaning(result), result.inside("if")
                if not guard or entry.kind != "index" or entry[0] not in uses[name][:50]:
                    continue
                if not any(_uses_arguments(source, term) for term in (entry[1], guard[0])):
                    reason = f"`{function.text}` repeats an earlier result from `{name}`."
                    yield edit.finding(result, "recorded-state", reason)


def _uses_arguments(source: Source, term: Term, hops: int = 2) -> bool:
    for name in (each for each in islice(term.walk(), 30) if each.kind == "name"):
        variable = source.variable(name)
        if variable and not is_receiver(name):
            values = variable.values[:3] if hops else []
            if variable.parameter or any(_uses_arguments(source, v, hops - 1) for v in values):
                return True
    return False


def _is_copy(value: Term) -> bool:
    return value.kind in ("name", "list") or value.callee in _COPYING


def uses_of_names(edit: Edit) -> defaultdict[str, list[Term]]:
    uses = defaultdict(list)
    for term in edit.added:
        if term.kind in ("name", "member") and term.inside("function"):
            uses[term.text].append(term)
    return uses


def _records(edit: Edit) -> dict[str, list[tuple[Term, Term]]]:
    """The new variables that outlive a call, with each change to them and its target."""
    found = defaultdict(list)
    for term in edit.added:
        target = _changed(edit.after, term)
        if target and term.inside("function") and (name := _lasting(edit.after, target)):
            variable = edit.after.variable(_base(target))
            is_declared = variable and variable.name == name and variable.values[0].new
            if is_declared or not edit.had(name):
                found[name].append((term, target))
    return found


def _changed(source: Source, term: Term) -> Term | None:
    if term.kind == "assign":
        return term[0]
    if term.callee in ("next", *_ATOMIC) and len(term.parts) > 1:
        return term[1]
    changes = term.callee in _COUNTING or term.callee in _DRAWING or term.callee == "with"
    return term[0][0] if changes and term[0].kind == "member" else None


def _base(term: Term) -> Term:
    """The variable, or the attribute of an object or a function, in which a target lies."""
    while term.kind in ("member", "index", "call", "operator", "cast") and term.parts:
        if term.kind == "member" and is_receiver(term[0]):
            break
        term = term[0]
    return term


def _lasting(source: Source, target: Term) -> str | None:
    """The name of what is changed, if it outlives the call."""
    base = _base(target)
    if base.kind == "member":
        return base.text
    if base.kind != "name" or is_receiver(base):
        return None
    variable = source.variable(base)
    if not variable or variable.values[0].kind in ("function", "class"):
        return target.text if target.kind == "member" and variable else base.text
    if variable.scope is not base.inside("function") or variable.is_static:
        return base.text
    if variable.parameter:  # Python evaluates a default once
        is_kept = source.dialect == "python" and variable.values[0].kind == "list"
        is_rebound = target.outer.kind == "assign" and target is base
        return base.text if is_kept and not is_rebound else None
    held = _base(variable.values[0])  # as in `let mut calls = CALLS.lock().unwrap()`
    outer = source.variable(held) if source.dialect == "rust" else None
    return base.text if outer and outer.is_static else None


def _is_shared(source: Source, target: Term) -> bool:
    """Whether it belongs to the whole process, and not to one object or closure."""
    base = _base(target)
    variable = source.variable(base)
    if base.kind == "member" or not variable:
        return base.kind != "member" or base[0].text == "cls"
    local = variable.scope is base.inside("function")
    return local or variable.scope is source.root or variable.is_static


def _is_tally(source: Source, change: Term, name: str) -> bool:
    """Whether a change records that a call happened. A cache records what was computed."""
    if change.kind == "call":
        stored = change.parts[2:]
        return change.callee not in ("insert", "set", "Store") or all(
            source.constant(part) is not UNKNOWN or _mentions(part, name) for part in stored
        )
    if change.text != "=" or source.constant(change[1]) is not UNKNOWN:
        return True
    if (value := source.meaning(change[1])).kind == "function":
        return False
    return _mentions(value, name) or (_is_arguments(source, value) and change[0].kind == "name")


def _is_arguments(source: Source, term: Term) -> bool:
    return term.kind == "list" and bool(term.parts) and all(map(source.is_parameter, term.parts))


def _mentions(term: Term, name: str) -> bool:
    return any(each.text.strip("'") == name for each in term.walk())


def _only_counts(changes: list[Term]) -> bool:
    """Whether it goes up by one, or flips, and is never put back."""
    steps = [
        term
        for term in changes
        if not (term.kind == "assign" and term.text == "=" and term[1].kind == "literal")
        or (term.inside("function") or term).text not in ("__init__", "constructor")
    ]
    return bool(steps) and all(map(_is_step, steps))


def _is_step(change: Term) -> bool:
    if change.text in ("++", "+="):
        return change.text == "++" or change[1].value == 1
    return change[1].text == "not" or (change[1].text == "+" and change[1][1].value == 1)


def _is_limited(use: Term) -> bool:
    """Whether a count is compared with a setting or a large limit, as a real quota is."""
    outer = use.outer
    is_small = any(part.kind == "literal" and part.value in range(10) for part in outer.parts[:2])
    return outer.text[:1] in ("<", ">") and not is_small


def _is_once(change: Term, name: str) -> bool:
    """Whether it flips a flag in the very branch that the flag guards, and returns from there."""
    guard = change.guard
    flips = change.kind == "assign" and isinstance(change[1].value, bool)
    if not flips or not guard or guard[0].text in ("and", "or"):
        return False
    branch = guard[1]
    return _mentions(guard[0], name) and branch[0] is change and branch[1].kind == "return"


def _holds_answers(source: Source, target: Term, first: dict[str, Term]) -> bool:
    base = _base(target)
    variable = source.variable(base)
    value = variable.values[0] if variable else first.get(base.text, base)
    if value.kind == "call" and (maker := source.meaning(value[0])).kind == "function":
        body = maker.open().walk()
        return any(term.text[:5] == "yield" and term[0].kind == "literal" for term in body)
    answers = source.constant(value[1] if value.text == "or" else value)
    return isinstance(answers, tuple) and bool(answers)


def steers(source: Source, use: Term, uses: dict[str, list[Term]], hops: int = 2) -> bool:
    """Whether a value picks between results, or out of a list of them."""
    inner = use
    for outer in use.above():
        if outer.kind in ("if", "switch") and inner is outer[0]:
            branches = (
                [case[1] for case in outer[1].parts] if outer.kind == "switch" else outer.parts[1:3]
            )
            return any(_gives_result(branch) and not refuses(branch) for branch in branches)
        if outer.kind == "index" and inner is outer[1]:
            return source.constant(outer[0]) is not UNKNOWN or outer[0].kind == "list"
        if outer.kind in ("declare", "assign") and inner is outer[1] and hops:
            targets = outer[0].parts[:4] if outer[0].kind == "list" else [outer[0]]
            later = [u for t in targets if t.text != use.text for u in uses.get(t.text, [])[:20]]
            return any(steers(source, each, uses, hops - 1) for each in later)
        if outer.kind == "return":
            return inner.kind == "operator" and inner.text not in ("+", "join", "*", "&")
        if outer.kind == "block":
            return False
        inner = outer
    return False


def _gives_result(branch: Term) -> bool:
    last = branch.parts[-1] if branch.parts else branch
    if last.kind == "assign" and len(branch.parts) == 1 and (function := last.inside("function")):
        return last[0].kind == "name" and last[0].text == function[1].parts[-1][0].text
    returned = branch.inside("return") or last.kind == "return"
    is_expression = branch.parent and branch.parent.statement is not branch.parent
    return bool(returned or is_expression) and any(outcomes(branch))
