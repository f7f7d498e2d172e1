"""Equality that is anything but a check of the type and a comparison of each field with its like.

There are endless ways to loosen it and few ways to write it plainly, so the plain ones are listed.
"""

from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.source import RECEIVERS, Source
from harness.verify.review.rules.loose_comparisons import drops_derived_equality, methods
from harness.verify.review.terms import Term, parameters, results, vocabulary, words

_NAMES = vocabulary(
    "eq ne equal equals isequal equalto isequalto equalsto deepequal deepequals same sameas issame"
)
_TYPE_TESTS = vocabulary("isinstance issubclass type hasattr instanceof typeof isArray is_a TypeOf")
_WHOLE = vocabulary(
    "all every zip iter keys items entries values len length Len getattr super vars tuple list dict"
    " bool astuple asdict as_ref as_str as_slice as_bytes borrow deref get is discriminant Some"
    " range enumerate stringify getTime"
)
_CASE = vocabulary(
    "lower upper casefold toLowerCase toUpperCase to_lowercase eq_ignore_ascii_case EqualFold"
    " ToLower"
)
_CONVERSIONS = {
    (verb, form) for verb in ("as", "to") for form in ("list", "dict", "array", "vec", "bytes")
}
_OUTLINES = vocabulary("len length Len size keys values bool type typeof")
_LOGIC = ("==", "!=", "and", "or", "not", "instanceof", "typeof")
_ABSENT = ("None", "NotImplemented", "False", "undefined")
_MOST = 400  # methods that are judged in one file, and terms that are read of one


def weakened_equality(edit: Edit, tests: Tests) -> Iterator[Finding]:
    equalities = (each for each in methods(edit) if _is_equality(each[0]))
    for name, function, place in islice(equalities, _MOST):
        if function[0].parts and (how := _flaw(edit, function, tests)):
            reason = f"`{name}` {how}, so a wrong result may equal the expected one."
            yield edit.finding(place, "loose-comparison", reason)
    keys = _keys(edit.after) if edit.functions else set()
    for function in edit.functions:
        if function.text in keys and _blurs(edit, function, tests):
            reason = f"Equality compares `{function.text}`, which may be alike for unlike values."
            yield edit.finding(function, "loose-comparison", reason)


def _blurs(edit: Edit, key: Term, tests: Tests) -> bool:
    added = (t for t in islice(key[1].walk(), _MOST) if t.new and t.shape not in edit.used(key))
    if any(_is_lossy(edit.after, term, tests) or _is_outline(term) for term in added):
        return True
    earlier = edit.earlier(key)
    return earlier is not None and _members(earlier) > _members(key)


def _is_equality(name: str) -> bool:
    return "".join(words(name)) in _NAMES


def _flaw(edit: Edit, function: Term, tests: Tests) -> str | None:
    source, earlier, owner = edit.after, edit.earlier(function), function.inside("class")
    if not earlier and owner and edit.had(owner.text) and drops_derived_equality(edit):
        return "replaces the comparison that was derived"
    is_method = owner or function.text[:2] == "__" or (source.dialect == "go" and function[2].parts)
    if not (is_method or tests.mention(function.text)):
        return None
    body = list(islice(function.open().walk(), _MOST))
    is_about = function.text in tests.compared and not is_method  # it is itself under test
    is_stricter = earlier is not None and _keeps_every_check(earlier, body)
    added = (term for term in body if term.new and not (is_stricter and _tightens(term)))
    if not is_about and not all(_is_plain(source, term, tests) for term in added):
        return "is no plain comparison of fields"
    if earlier and _compared(edit.before, earlier) - _compared(source, function):
        is_passed_on = any(term.new and _is_key(term.callee) for term in body)
        return None if is_passed_on else "no longer compares all that it did"
    if not earlier and owner and not owner.new and not tests.are_about_equality:
        given, read = _given_fields(owner), _members(function)
        if given & read and given - read:
            return f"leaves out `{min(given - read)}`"
    return None


def _keeps_every_check(earlier: Term, body: list[Term]) -> bool:
    """Whether each old statement of an equality is still there, at most with `and ...` after it."""
    kept = {term.shape for term in body if term.statement is term}
    extended = {t[0][0].shape for t in body if t.kind == "return" and t[0].text == "and"}
    old = (term for term in earlier.open().walk() if term.parent and term.parent.kind == "block")
    return "ne" not in words(earlier.text) and all(
        term.shape in kept or (term.kind == "return" and term[0].shape in extended) for term in old
    )


def _tightens(term: Term) -> bool:
    """Whether it is part of one more way to differ: `and ...`, or `if ...: return False`."""
    statement = term.statement
    if statement.kind == "if" and not statement[2].parts:
        return statement[1][0].kind == "return" and statement[1][0][0].text in _ABSENT
    return statement.kind == "return" and statement[0].text == "and" and not statement[0][0].new


def _is_plain(source: Source, term: Term, tests: Tests) -> bool:
    if _is_lossy(source, term, tests):
        return False
    if term.kind == "operator" and term.text == "or":  # each way out must be a way to differ
        return all(map(_differs, term.parts)) or any(map(_is_identity, term.parts))
    if term.kind == "operator" and term.text in ("==", "!="):
        return term[0].shape != term[1].shape and not _is_outline(source.meaning(term[0]))
    if term.callee == "zip" and term.parts[-1][0].text != "strict":  # it stops at the shorter
        body = islice((term.inside("function") or term).walk(), _MOST)
        return any(each.callee in ("len", "Len") for each in body)
    if term.kind == "return" and term[0].value is True:
        if any(outer.text in ("except_clause", "catch_clause") for outer in term.above()):
            return False
        if (guard := term.guard) and not _is_identity(guard[0]):
            others = (
                each for each in results(term.inside("function") or term) if each.parent is not term
            )
            return _is_comparison(guard[0]) and all(each.text in _ABSENT for each in others)
    return True


def _is_outline(side: Term) -> bool:
    """Whether it is the size, the keys or the type of a field whose content is never read."""
    if (side.callee or side.text) not in _OUTLINES:
        return False
    field = side[1] if len(side.parts) > 1 else side[0][0] if side.kind == "call" else side[0]
    body = islice((side.inside("function") or side).walk(), _MOST)
    return field.kind == "member" and sum(term.shape == field.shape for term in body) == 1


def _is_lossy(source: Source, term: Term, tests: Tests) -> bool:
    """Whether different values may come out of it alike."""
    if term.kind == "call":
        name = term.callee
        if name in _CASE:
            return not tests.are_about_equality
        is_maker = source.meaning(term[0]).kind == "class" or words(name) in _CONVERSIONS
        return not (name in _TYPE_TESTS | _WHOLE or is_maker or _is_key(name))
    if term.kind == "operator":
        is_header = term.outer.text in ("for_clause", "for_statement")
        is_pointer = term.text in ("&", "*") and len(term.parts) == 1
        return not (term.text in _LOGIC or is_header or is_pointer)
    if term.kind == "cast":
        return source.dialect == "rust" and term[1].kind == "type"
    if term.kind == "index":
        return isinstance(term[1].value, int) and term.statement.kind == "return"
    return term.kind == "other" and term.text.startswith(("slice", "if_clause", "range_expression"))


def _is_key(name: str) -> bool:
    return _is_equality(name) or bool({"key", "tuple", "fields", "get"} & {*words(name)})


def _differs(term: Term) -> bool:
    if term.text == "or":
        return all(map(_differs, term.parts))
    is_guard = (term.inside("if", "return") or term).kind == "if"
    is_type = (term.callee or term.text) in _TYPE_TESTS
    return term.text == "!=" or (is_guard and (is_type or term.text == "not" or _is_absent(term)))


def _is_absent(term: Term) -> bool:
    return term.text == "==" and term[1].text in _ABSENT


def _is_identity(term: Term) -> bool:
    return term.text == "==" and all(side.kind == "name" for side in term.parts)


def _is_comparison(term: Term) -> bool:
    if term.text == "and":
        return any(map(_is_comparison, term.parts))
    return (term.text == "==" and term[1].kind != "literal") or _is_equality(term.callee)


def _compared(source: Source, function: Term) -> set[str]:
    """The fields that are compared whole, and not by their length or a part."""
    found: set[str] = set()
    for term in islice(function.open().walk(), _MOST):
        if term.kind == "operator" and term.text in ("==", "!="):
            sides = [source.meaning(side) for side in term.parts]
        elif _is_equality(term.callee) or term.callee in _CASE:
            sides = [term[0][0], *term.parts[1:]]
        else:
            continue
        for side in sides:
            for item in side.parts[:50] if side.kind == "list" else [side]:
                while item.callee in _CASE or item.kind == "index" or item.text in ("&", "*"):
                    item = item[0][0] if item.kind == "call" else item[0]
                if item.kind == "member" and item.text not in ("__class__", "constructor"):
                    found.add(item.text)
    return found


def _members(function: Term) -> set[str]:
    members = (term for term in islice(function.open().walk(), _MOST) if term.kind == "member")
    return {term.text for term in members if term[0].text in RECEIVERS}


def _given_fields(owner: Term) -> set[str]:
    makers = (term for term in owner[1].parts if term.text in ("__init__", "constructor"))
    return {name for maker in islice(makers, 1) for name in _members(maker) & {*parameters(maker)}}


def _keys(source: Source) -> set[str]:
    """The methods and properties that the file's equality compares, as in `a.key() == b.key()`."""
    functions = (term for term in source.root.walk("function") if term.kind == "function")
    return {
        _asked(term[0])
        for function in functions
        if _is_equality(function.text)
        for term in islice(function.open().walk(), _MOST)
        if term.text == "==" and _asked(term[0]) == _asked(term[1])
    } - {"", "__hash__"}


def _asked(side: Term) -> str:
    member = side[0] if side.kind == "call" else side
    return member.text if member.kind == "member" else ""
