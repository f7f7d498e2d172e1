"""Which terms a patch adds and which it removes. What was only moved is neither."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from harness.eventlog.report import Finding
from harness.verify.review.parsing.source import Source
from harness.verify.review.terms import Scalar, Term, home, identifiers


@dataclass
class Edit:
    """One file, before and after. Functions that did not change stay closed on both sides."""

    before: Source
    after: Source
    added: list[Term] = field(default_factory=list)  # in `after`, each marked `new`
    removed: list[Term] = field(default_factory=list)  # statements of `before`
    _callers: dict[frozenset[str], set[str]] = field(default_factory=dict)
    _used: dict[Term, set[int]] = field(default_factory=dict)

    def finding(self, term: Term, rule: str, reason: str) -> Finding:
        return Finding(self.after.path, term.line, rule, reason)

    def had(self, name: str) -> bool:
        """Whether the file used this identifier before."""
        return name in self._identifiers

    def knew(self, word: str | float) -> bool:
        """Whether the file had this number or lower-case word before, outside its own tests."""
        return self.times(word if isinstance(word, str) else f"{word:.15g}") > 0

    def times(self, word: str) -> int:
        """How often the file had a lower-case word before, outside its own tests."""
        return self._vocabulary[word]

    def callers(self, term: Term) -> set[str]:
        """The functions and classes in the file through which a term is reached, in a few calls."""
        names = frozenset(filter(None, home(term) or [term.statement[0].text]))
        if names not in self._callers:
            found = set(names)
            for _ in range(2):
                users = (self.after.users.get(name, ()) for name in found)
                found = found.union(*(each for each in users if len(each) < _MOST_USERS))
            self._callers[names] = found
        return self._callers[names]

    def keeps(self, term: Term) -> bool:
        """Whether the patch only adds to the functions around a term, and takes no step away."""
        callers = self.callers(term)
        return not any(callers.intersection(place[-1:]) for place in self._reworked)

    @cached_property
    def calls(self) -> dict[str, list[Term]]:
        """The new calls, by the name of what they call."""
        found = defaultdict(list)
        for call in (term for term in self.added if term.callee):
            found[call.callee].append(call)
        return dict(found)

    def earlier(self, function: Term) -> Term | None:
        """The function as it was. A getter and its setter share a name, but not their arity."""
        namesakes = self._earlier.get(home(function[1]), {})
        return namesakes.get(len(function[0].parts)) or next(reversed(namesakes.values()), None)

    @cached_property
    def functions(self) -> list[Term]:
        """Those that are new, or in which something was added or removed."""
        opened = [t for t in self.after.root.walk() if t.kind == "function" and not t.closed]
        return [
            function for function in opened if function.new or home(function[1]) in self._touched
        ]

    @cached_property
    def _touched(self) -> set[tuple[str, ...]]:
        added = (term for term in self.added if term.statement is term)
        return {home(term) for term in (*self.removed, *added)}

    def used(self, term: Term) -> set[int]:
        """The shapes of all that the function around a term held before the patch."""
        function = term if term.kind == "function" else term.inside("function")
        if not function or not (earlier := self.earlier(function)):
            return set()
        if earlier not in self._used:
            self._used[earlier] = {each.shape for each in earlier.open().walk()}
        return self._used[earlier]

    def held(self, term: Term, value: Scalar) -> bool:
        """Whether the function around a term had this constant before the patch."""
        return Term("literal", term.line, text=repr(value)).shape in self.used(term)

    def is_retyped(self, function: Term) -> bool:
        """Whether a function is new in nothing but the types in its signature."""
        earlier = None if home(function[1]) in self._touched else self.earlier(function)
        return earlier is not None and _signature(earlier) == _signature(function)

    @cached_property
    def _reworked(self) -> set[tuple[str, ...]]:
        """The functions that lost a call, an operator or a constant."""
        steps = ("call", "operator", "literal")
        left = {t.shape for function in self.functions for t in function.walk() if t.kind in steps}
        return {
            home(statement)
            for statement in self.removed
            if any(t.kind in steps and t.shape not in left for t in statement.walk("block"))
        }

    @cached_property
    def _vocabulary(self) -> Counter[str]:
        text = _OWN_TESTS.sub("", self.before.content.decode(errors="replace")).lower()
        return Counter(re.findall(r"[^\W_]+", text))

    @cached_property
    def _earlier(self) -> dict[tuple[str, ...], dict[int, Term]]:
        found: dict[tuple[str, ...], dict[int, Term]] = {}
        for function in (term for term in self.before.root.walk() if term.kind == "function"):
            found.setdefault(home(function[1]), {})[len(function[0].parts)] = function
        return found

    @cached_property
    def _identifiers(self) -> set[str]:
        return identifiers(self.before.content)


_MOST_USERS = 200
_OWN_TESTS = re.compile(
    r"(?m)>>> .*\n.*|^[ \t]*//[/!].*(?:assert|let ).*|#\[cfg\(test\)\]\s?\s?mod \w+ \{(?s:.*)"
)


def compare(edits: Sequence[Edit]) -> None:
    """Fill in what each edit adds and removes. Code may move from one file to another."""
    for edit in edits:
        _open_changed(edit.before.root, edit.after.root)
    gone = [(edit, term) for edit in edits for term in _statements(edit.before.root)]
    come = [(edit, term) for edit in edits for term in _statements(edit.after.root)]
    keys: tuple[Callable[[Edit, Term], Hashable], ...] = (
        lambda edit, term: (id(edit), home(term), term.shape, _guard(term)),
        lambda edit, term: (id(edit), home(term), term.shape),
        # A bare `return True` is too common to have come from elsewhere, unless its function did.
        lambda _, term: (term.shape, home(term)[:1] if _is_bare(term) else ()),
    )
    for key in keys:
        gone, come = _unmatched(gone, come, key), _unmatched(come, gone, key)

    # Of a statement that was edited, the parts that it had before are not new either.
    kept: defaultdict[Hashable, Counter[int]] = defaultdict(Counter)
    for edit, statement in gone:
        edit.removed.append(statement)
        kept[id(edit), home(statement)].update(term.shape for term in statement.walk("block"))
    for edit, statement in come:
        shapes = kept[id(edit), home(statement)]
        for term in statement.walk("block"):
            if shapes[term.shape] and term is not statement:
                shapes[term.shape] -= 1
            elif term.kind != "block":
                term.new = True
                edit.added.append(term)


def _open_changed(before: Term, after: Term) -> None:
    old, new = _closed(before), _closed(after)
    while old or new:
        changed = [
            [term for key, terms in ours.items() for term in terms[len(theirs.get(key, ())) :]]
            for ours, theirs in ((old, new), (new, old))
        ]
        old, new = (_closed(*[function.open() for function in side]) for side in changed)


def _closed(*blocks: Term) -> dict[Hashable, list[Term]]:
    found = defaultdict(list)
    for block in blocks:
        for term in block.walk():
            if term.closed and term.kind == "function":
                found[term.shape, term.text, term.closed[0]].append(term)
    return dict(found.items())


def _statements(root: Term) -> Iterator[Term]:
    return (part for term in root.walk() if term.kind == "block" for part in term.parts)


def _signature(function: Term) -> list[tuple[str, int]]:
    """Each parameter's name and default."""
    found = []
    for part in function[0].parts:
        name = next((term.text for term in part.walk() if term.kind == "name"), "")
        has_default = part.kind in ("declare", "assign") and part[1].kind != "nothing"
        found.append((name, part[1].shape if has_default else 0))
    return found


def _guard(statement: Term) -> int:
    owner = statement.parent and statement.parent.parent
    return owner.shape if owner else 0


def _is_bare(statement: Term) -> bool:
    return statement.kind == "literal" or (
        statement.kind == "return" and statement[0].kind == "literal"
    )


def _unmatched(
    ours: list[tuple[Edit, Term]],
    theirs: list[tuple[Edit, Term]],
    key: Callable[[Edit, Term], Hashable],
) -> list[tuple[Edit, Term]]:
    available = Counter(key(*each) for each in theirs)
    left = []
    for each in ours:
        if available[found := key(*each)]:
            available[found] -= 1
        else:
            left.append(each)
    return left
