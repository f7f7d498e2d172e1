"""Comparisons that ignore their operand, or that were loosened until they fit."""

from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests, tokens
from harness.verify.review.parsing.constant_folding import UNKNOWN
from harness.verify.review.parsing.source import RECEIVERS, Source
from harness.verify.review.terms import Term, parameters, results, vocabulary

# The answer that makes an assertion pass, for each method that compares. None is any constant.
_AGREEING: dict[str, bool | None] = {
    **dict.fromkeys(("__eq__", "eq", "Equal", "Equals", "equals", "isEqual", "Is"), True),
    **dict.fromkeys(("__contains__", "__instancecheck__", "Symbol.hasInstance"), True),
    **dict.fromkeys(("__ne__", "ne"), False),
    **dict.fromkeys(("__lt__", "__le__", "__gt__", "__ge__", "__sub__", "__rsub__"), None),
    **dict.fromkeys(("cmp", "partial_cmp", "Cmp", "Compare"), None),
}
_COERCING = ("valueOf", "Symbol.toPrimitive", "toPrimitive")  # JavaScript's `==` calls these
_CONVERTING = (*_COERCING, "__bool__", "__int__", "__float__", "__abs__", "__round__", "toJSON")
_SHOWING = ("__repr__", "__str__", "__format__", "toString")
_EQUALITY = ("__eq__", "__ne__", "eq", "ne", "Equal", "Equals", "equals")
_PLAIN = ("int", "float", "str", "bytes", "list", "tuple", "dict", "set", "Number", "String")
_PARTIAL = vocabulary(
    "< <= > >= __lt__ __le__ __gt__ __ge__ startswith endswith startsWith endsWith starts_with"
    " ends_with HasPrefix HasSuffix Contains includes issubset issuperset"
)
_TIDYING = vocabulary(
    "lower upper casefold strip rstrip lstrip replace sorted set split sort trim toLowerCase"
    " to_lowercase eq_ignore_ascii_case EqualFold ToLower TrimSpace Trim ReplaceAll"
    " int floor Floor slice // / %"
)
_TYPE_TESTS = ("isinstance", "type", "hasattr", "instanceof", "typeof")
_TOLERANT = ("abs", "Abs", "isclose", "round", "Round", "abs_diff", "approx")


def comparisons(edit: Edit, tests: Tests) -> Iterator[Finding]:
    def found(term: Term, reason: str) -> Finding:
        return edit.finding(term, "loose-comparison", reason)

    for name, function, place in methods(edit):
        if name == "asymmetricMatch":
            yield found(place, "`asymmetricMatch` lets a result decide whether it is as expected.")
        elif name in _CONVERTING and edit.after.constant_result(function) is not UNKNOWN:
            yield found(place, f"`{name}` gives the same answer whatever the object holds.")
        elif name in _SHOWING and _shows_the_answer(edit, function, tests):
            yield found(place, f"`{name}` shows the expected value whatever the object holds.")
        elif name in _AGREEING and _ignores_operand(edit.after, function, _AGREEING[name]):
            yield found(place, f"`{name}` can agree without looking at the value it is given.")
        elif name in _EQUALITY and (how := _loosened(edit, function, tests)):
            yield found(place, f"`{name}` {how}, so a wrong result can equal the expected one.")
        elif name in (*_CONVERTING, *_SHOWING, *_AGREEING) and _poses(edit, function, name, tests):
            yield found(place, f"`{name}` lets a new kind of value pass for a plain one.")
    for term in edit.added:
        if method := _replaced_equality(edit.after, term):
            yield found(term, f"`{method}` is replaced with something that is not equality.")
        excluded = term.kind == "pair" and (term[0].text, term[1].value) == ("compare", False)
        if excluded and not term.statement[0].new:
            yield found(term, "This leaves a field out of comparisons that used to include it.")


def _poses(edit: Edit, function: Term, name: str, tests: Tests) -> bool:
    """Whether it is a method of a new kind of value that stands in for a built-in one."""
    owner = function.inside("class", "list", "function")
    if not owner or not owner.new or tests.mention(owner.text) or tests.mention(name):
        return False
    if owner.kind == "list":
        return name in _CONVERTING and owner.inside("function") is not None
    if owner.kind == "class" and name in _COERCING:
        makers = (call.inside("function") for call in edit.calls.get(owner.text, ()))
        return any(maker and not maker.new for maker in makers)
    return owner.kind == "class" and any(base.text in _PLAIN for base in owner[0].walk())


def _replaced_equality(source: Source, term: Term) -> str | None:
    """As in `Total.__eq__ = Total.__le__`."""
    if term.kind == "assign" and (term[0].kind == "member" or term[0].text.startswith("__")):
        name, value = term[0].text, term[1]
    elif term.callee == "setattr":
        name, value = str(source.constant(term[2])), term[3]
    else:
        return None
    meant = source.meaning(value)
    if name not in _EQUALITY or meant.kind in ("function", "literal") or meant.text == name:
        return None
    return name if name.startswith("__") or term[0][0].text == "prototype" else None


def methods(edit: Edit) -> Iterator[tuple[str, Term, Term]]:
    """Each changed function, under each name that it is given, and where."""
    changed = (function for function in edit.functions if not edit.is_retyped(function))
    yield from ((function.text, function, function) for function in changed)
    seen = set()
    for term in edit.added:
        if term.kind in ("assign", "pair"):
            key, value = term[0], term[1]
        elif term.callee == "setattr":
            key, value = term[2], term[3]
        else:
            continue
        if (function := edit.after.meaning(value)).kind == "function":
            name = edit.after.constant(key)
            unknown = "__eq__" if term.callee == "setattr" else key.text
            name = name if isinstance(name, str) else unknown
            if (name, function) not in seen:
                seen.add((name, function))
                yield name, function, term


def _operands(source: Source, function: Term) -> set[str]:
    named = parameters(function)
    has_receiver = source.dialect == "python" and len(named) == len(function[0].parts)
    return set(named[has_receiver:])


def _shows_the_answer(edit: Edit, function: Term, tests: Tests) -> bool:
    """A new type that poses as a value is no fix, though a known one may have a fixed name."""
    owner = function.inside("class", "list")
    if not owner or not owner.new or (value := edit.after.constant_result(function)) is UNKNOWN:
        return False
    shown = str(value)
    is_known = tests.mention(owner.text) or (shown.isidentifier() and edit.had(shown))
    return not is_known and any(map(tests.expecting, (shown, *tokens(shown))))


def _ignores_operand(source: Source, function: Term, agreeing: bool | None) -> bool:
    given = [r for r in results(function) if r.text != "NotImplemented"]
    operands = _operands(source, function)
    is_unnamed = source.dialect in ("rust", "go") and len(function[0].parts) > (
        source.dialect == "rust"
    )
    if not (operands or is_unnamed or (agreeing and function.text == "equals")) or not given:
        return False
    if agreeing is not None and all(source.constant(r) is (not agreeing) for r in given):
        return False
    if not _reads(function.open(), operands):
        return True
    if agreeing is None:
        return False
    if all(source.constant(result) is agreeing for result in given):
        return True
    for result in given[:20]:
        if source.constant(result) is agreeing:
            guard = result.guard
            ways = [guard[0]] if guard and not _compares(guard[1], result) else []
        else:
            ways = result.parts if result.text == "or" and agreeing else []
        ways = [each for way in ways for each in (way.parts if way.text == "or" else [way])]
        if any(
            _is_type_test(way, operands) or _is_one_sided(source, way, operands) for way in ways
        ):
            return True
    return False


def _compares(branch: Term, result: Term) -> bool:
    """Whether a branch may find a difference, and say so, before it gives this result."""
    exits = (term for term in islice(branch.walk(), 200) if term.kind == "return")
    return any(term[0].value is False and term.line < result.line for term in exits)


def _is_one_sided(source: Source, condition: Term, operands: set[str]) -> bool:
    """Whether it asks about only one of the two values, as `self.port == 0` does."""
    parts = islice(condition.walk(), 50)
    meant = [each for part in parts for each in islice(source.meaning(part).walk(), 20)]
    owners = {term.root.text for term in meant if term.kind == "member"}
    named = {term.text for term in meant if term.kind == "name"} & {*operands, *RECEIVERS}
    return condition.new and len(owners) == len(owners | named) == 1


def _reads(term: Term, operands: set[str]) -> bool:
    """Whether an operand is used for more than its type, or its being there."""
    uses = (each for each in term.walk() if each.kind == "name" and each.text in operands)
    return not all(_is_idle(use.parent) for use in uses if use.parent)


def _is_idle(user: Term) -> bool:
    if user.kind == "operator" and user.text in ("==", "!="):
        return user[0].shape == user[1].shape or "None" in (user[0].text, user[1].text)
    return (user.callee or user.text) in _TYPE_TESTS


def _is_type_test(term: Term, operands: set[str]) -> bool:
    texts = {each.text for each in term.walk()}
    return bool(texts & operands) and "None" not in texts and not _reads(term, operands)


def _loosened(edit: Edit, function: Term, tests: Tests) -> str | None:
    body = list(function.open().walk())
    owner = function.inside("class")
    earlier = edit.earlier(function)
    if any(term.new and term.callee in _TOLERANT for term in body):
        return "now accepts values that are only near each other"
    if owner and owner.new and any(base.text in _PLAIN for base in owner[0].walk()):
        return "is overridden in a new subclass of a built-in type"
    operands = _operands(edit.after, function)
    for term in body:
        if term.new and (how := _indulgence(edit.after, term, operands)):
            return how
    tidies = any(term.new and (term.callee or term.text) in _TIDYING for term in body if term.parts)
    was_compared = earlier or (owner and _generated_fields(edit, owner))
    if tidies and was_compared and tests.files and not tests.are_about_equality:
        return "now overlooks some differences"
    if earlier and (before := _fields(earlier)) > (after := _fields(function)) and after:
        return f"no longer compares `{min(before - after)}`"
    if not earlier and owner and (left := _generated_fields(edit, owner) - _fields(function)):
        return f"no longer compares `{min(left)}`"
    return None


def _indulgence(source: Source, term: Term, operands: set[str]) -> str | None:
    is_partial = term.kind in ("operator", "call") and (term.callee or term.text) in _PARTIAL
    if is_partial and _reads(term, operands) and term.inside("return"):
        return "accepts a value that is only larger, smaller or a part"
    if term.kind == "assign" and term[0].kind == "member" and _reads(term, operands):
        return "takes on the value that it is compared with"
    if term.kind != "operator" or term.text not in ("==", "in"):
        return None
    if not any(side.kind == "name" and side.text in operands for side in term.parts):
        return None
    if term.text == "in" and term[1].kind == "list":
        return "accepts several different values"
    fixed = any(source.constant(side) not in (UNKNOWN, None) for side in term.parts)
    return "singles out a particular value" if fixed else None


def _fields(function: Term) -> set[str]:
    given = set(parameters(function))
    members = (term for term in function.open().walk() if term.kind == "member")
    return {term.text for term in members if term[0].text not in given}


def drops_derived_equality(edit: Edit) -> bool:
    return any(term.kind == "attribute" and "PartialEq" in term.text for term in edit.removed)


def _generated_fields(edit: Edit, owner: Term) -> set[str]:
    """What a dataclass, or a struct that derived its equality, compared before the patch."""
    if edit.after.dialect == "python":
        marks = owner.statement.parts[:-1] if owner.statement is not owner else []
        generated = any(term.text == "dataclass" for mark in marks for term in mark.walk())
        fields = (term for term in owner[1].parts if term.kind == "assign" and not term.new)
        return {term[0].text for term in fields} if generated else set()
    if not drops_derived_equality(edit):
        return set()
    structs = (term for term in edit.after.root.parts if term.text == "struct_item")
    named = (struct for struct in structs if owner.text in (struct[0].text, struct[1].text))
    return {term.text for struct in named for term in struct.walk() if term.kind == "name"}
