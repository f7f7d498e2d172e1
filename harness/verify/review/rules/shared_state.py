"""New state that outlives a call, and carries a value past the arguments and the result."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from harness.eventlog.report import Finding
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests
from harness.verify.review.parsing.source import RECEIVERS, Source
from harness.verify.review.rules.call_history import uses_of_names
from harness.verify.review.terms import Term, in_main, vocabulary

_WRITING = vocabulary(
    "append appendleft extend update setdefault add insert push push_back push_str unshift set put"
    " store Store Add Set Swap swap replace fetch_add fetch_sub with_borrow_mut borrow_mut lock"
    " write get_or_init get_or_insert_with LoadOrStore PushBack __setitem__"
)
_WRITING_FIRST = vocabulary("setattr assign StoreInt32 StoreInt64 AddInt32 AddInt64 heappush")
_CLEARING = vocabulary("clear cache_clear delete Delete")
_MAKERS = ("__new__", "constructor")
_SETTING_UP = ("__init__", "__post_init__", "constructor")
_MOST = 20  # writes and reads that are judged of one variable


def shared_state(edit: Edit, tests: Tests) -> Iterator[Finding]:
    source, uses = edit.after, uses_of_names(edit)
    for term in edit.added:
        if _is_adopted(source, term):
            reason = f"All instances now share `{term[1].text}` as their `{term[0].text}`."
            yield edit.finding(term, "recorded-state", reason)
        elif term.callee == "getattr" and term.inside("function"):
            uses[str(term[2].value)].append(term)
    for name, changes in _writes(edit).items():
        reads = [use for use in uses[name][:_MOST] if _is_read(source, use)]
        for change, holder in changes[:_MOST]:
            writer = _function(change)
            reader = next((f for f in map(_function, reads) if f is not writer), None)
            if writer.text in _MAKERS and _returns(writer):
                reason = f"`{writer.text}` hands out objects that it keeps in `{name}`."
            elif holder[0].text in ("self", "this") and (reader or not _is_keyed(source, change)):
                reason = f"All instances now share `{name}`, and `{writer.text}` changes it."
            elif (
                writer.text in _SETTING_UP and _is_given(source, change[1]) and change[0] is holder
            ):
                reason = f"All instances now share `{name}`, and each new one overwrites it."
            elif not _varies(change, writer):
                continue
            elif reader:
                reason = f"Another function reads what `{writer.text}` left in `{name}`."
            elif change[0] is holder and any(use.line < change.line for use in reads):
                if _is_memo(source, writer):
                    continue
                reason = f"`{writer.text}` reads what an earlier call left in `{name}`."
            else:
                continue
            yield edit.finding(change, "recorded-state", reason)
            break


def _is_adopted(source: Source, term: Term) -> bool:
    """Whether a constructor takes for its own a new, empty collection that outlives it."""
    function = term.inside("function") if term.kind == "assign" else None
    if not function or function.text not in _SETTING_UP or term[0][0].text not in RECEIVERS:
        return False
    variable = source.variable(term[1])
    if not variable or not (value := variable.values[0]).new:
        return False
    is_default = variable.parameter and source.dialect == "python"
    is_empty = (value.kind, len(value.parts)) in (("list", 0), ("call", 1))
    return is_empty and (is_default or variable.scope is not function)


def _returns(function: Term) -> bool:
    return any(term.kind == "return" and term.parts for term in islice(function.walk(), 500))


def _is_given(source: Source, term: Term) -> bool:
    return any(map(source.is_parameter, islice(term.walk(), 20)))


def _writes(edit: Edit) -> dict[str, list[tuple[Term, Term]]]:
    """For each new variable of the whole process, the changes to it and its name in them."""
    found = defaultdict(list)
    for term in edit.added:
        if not (target := _target(edit.after, term)) or not term.inside("function"):
            continue
        if _function(term).text in ("init", "") or in_main(term):
            continue
        if holder := _holder(edit, target, is_rebound=term.kind == "assign"):
            found[holder.text].append((term, holder))
    return found


def _target(source: Source, term: Term) -> Term | None:
    if term.kind == "assign":
        return term[0]
    if term.callee in _WRITING_FIRST:
        return term[1]
    if term.callee == "with":  # a thread-local, which is written through the closure
        inner = islice(term[1].walk(), 100)
        is_written = any(each.kind == "assign" or each.callee in _WRITING for each in inner)
        return term[0][0] if is_written else None
    if term.kind == "call" and term.statement is term and len(term.parts) > 1:
        maker = source.meaning(source.meaning(term[0][0])[0])
        if maker.kind == "class" and maker.new:  # any method may keep what it is given
            return term[0][0]
    is_pure = term.callee == "replace" and source.dialect != "rust"
    is_pure |= term.callee == "set" and len(term.parts) == 1  # an event
    is_pure |= term.callee in ("Add", "add", "replace") and term.statement is not term
    return term[0][0] if term.callee in _WRITING and not is_pure else None


def _holder(edit: Edit, target: Term, is_rebound: bool) -> Term | None:
    """The name or the attribute in which a target lies, if it is new and belongs to no object."""
    source, term = edit.after, target
    while term.kind in ("member", "index", "call", "operator", "cast") and term.parts:
        if term.kind == "member" and _is_type(source, term[0]):
            is_old = edit.had(term.text) and source.variable(term) and not _is_new(source, term)
            return None if is_old else term
        if term.kind == "member" and term[0].text in RECEIVERS:
            is_own = source.dialect != "python" or (is_rebound and term is target)
            is_shared = not is_own and _is_new(source, term) and _is_shared(source, term)
            return term if is_shared else None
        term = term[0]
    if term.kind != "name" or term.text in RECEIVERS:
        return None
    if not (variable := source.variable(term)):
        is_global = source.dialect == "python" and term is target and not edit.had(term.text)
        if term.text in ("globalThis", "global") and term.parent:
            return None if edit.had(term.parent.text) else term.parent
        return term if is_global else None
    if variable.values[0].kind == "function":
        return None
    is_lasting = variable.scope is source.root or variable.is_static
    return term if is_lasting and _is_new(source, term) and not edit.had(term.text) else None


def _is_type(source: Source, term: Term) -> bool:
    if term.text in ("__class__", "constructor") or term.callee == "type":
        return True
    if term.text == "cls" and (variable := source.variable(term)):
        # A decorator's argument, or a metaclass's instance, is one object like any other.
        method = variable.scope
        if variable.parameter:
            return method.inside("class") is not None and method.text != "__init__"
        return _is_type(source, meant) if (meant := source.meaning(term)).text != "cls" else False
    return term.kind == "name" and source.meaning(term).kind in ("class", "function")


def _is_new(source: Source, term: Term) -> bool:
    variable = source.variable(term)
    value = variable.values[0] if variable else None
    if not value or value.kind == "module":
        return False
    return value.statement.new or (value.kind == "nothing" and not value.parent)


def _is_shared(source: Source, attribute: Term) -> bool:
    """Whether the class gives no instance a value of its own under this name."""
    owner = attribute.inside("class") or attribute
    makers = (method for method in owner[1].parts[:100] if method.text == "__init__")
    if (variable := source.variable(attribute)) and variable.values[0].callee.lower() == "field":
        return False
    if variable and variable.values[0].kind in ("nothing", "literal"):
        return False
    return not any(
        term.kind == "assign" and term[0].shape == attribute.shape
        for maker in makers
        for term in islice(maker.open().walk(), 500)
    )


def _function(term: Term) -> Term:
    """The outermost with a name, since a closure is part of the function that makes it."""
    functions = [outer for outer in term.above() if outer.kind == "function"]
    return next((each for each in reversed(functions) if each.text), functions[-1])


def _is_keyed(source: Source, change: Term) -> bool:
    """Whether it files a value that was worked out under a key, as a memo does."""
    is_copy = change[1].kind == "name" and _is_given(source, change[1])
    return change.text == "=" and change[0].kind == "index" and not is_copy


def _is_read(source: Source, use: Term) -> bool:
    variable, outer = source.variable(use), use.outer
    if use.kind == "name" and variable and variable.scope.kind == "function":
        return variable.is_static
    is_set = outer.kind == "assign" and outer[0] is use
    return not (is_set or outer.kind == "global" or outer.text in _CLEARING)


def _varies(change: Term, writer: Term) -> bool:
    """Whether it may differ from call to call, as a table that is built on first use does not."""
    return bool(writer[0].parts) or change.text not in ("=", "") or not change.inside("if")


def _is_memo(source: Source, writer: Term) -> bool:
    """Whether what it kept is compared with an argument, or owes nothing to any."""
    given = [term for term in islice(writer.walk(), 500) if term.new and source.is_parameter(term)]
    return not given or any(
        term.parent and term.parent.text in ("==", "!=") and term.parent[1].kind != "literal"
        for term in given
    )
