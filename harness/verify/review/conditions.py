"""The conditions that a patch adds: what they compare with, and what the code then gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise

from harness.verify.review.edits import Edit
from harness.verify.review.parsing.constant_folding import UNKNOWN, Value, atoms
from harness.verify.review.parsing.source import Source
from harness.verify.review.shared_values import is_trivial
from harness.verify.review.terms import Scalar, Term, outcomes, vocabulary, words

_EQUAL = ("==", "in")
_UNEQUAL = ("!=", "not in")
_MATCHING = vocabulary(
    "startswith endswith startsWith endsWith starts_with ends_with HasPrefix HasSuffix includes"
    " contains Contains has eq Equal EqualFold DeepEqual equals is isclose strcmp strncmp test"
    " isDeepStrictEqual"
)
_CONTAINING = ("includes", "contains", "has")
_WHOLE = vocabulary("tuple list sorted set str repr String stringify join as_str as_slice Sprint")
_HASHES = vocabulary("hash hexdigest digest md5 sha1 sha256 crc32 adler32")
_MOST = 40  # comparisons in one condition, and answers in one branch
_MOST_JUDGED = 2000  # conditions in one file


@dataclass
class Condition:
    term: Term
    function: str  # the name of the one that it is in
    branch: Term  # what runs when it holds
    values: list[Value] = field(default_factory=list)  # that something must equal or contain
    arguments: list[Value] = field(default_factory=list)  # those that a whole parameter must equal
    pieces: list[Value] = field(default_factory=list)  # those that a field of one must
    matches: list[tuple[Term, Value]] = field(default_factory=list)  # each, with what must
    fingerprint: bool = False  # a hash must equal one
    pins: int = 0  # how many parameters are pinned
    limits: list[tuple[Term, float]] = field(default_factory=list)  # of comparisons by size
    bounded: set[int] = field(default_factory=set)  # what those are of, beyond a mere sign
    answers: list[Value] = field(default_factory=list)  # the constants given when it holds
    is_vague: bool = False  # it asks of the parameters only what most inputs satisfy, as `b > 0`
    extends: bool = False  # it adds one more case to several like it

    def is_narrow(self, inputs: set[Scalar]) -> bool:
        """Whether it pins a derived number, as `a * b == 425` does, or hems an input in."""
        numbers = [value for value in inputs if isinstance(value, int | float)]
        hemmed = any(sum(abs(n - bound) <= 1 for _, bound in self.limits) > 1 for n in numbers)
        hemmed |= len(self.bounded) > 1
        return hemmed or any(isinstance(v, int | float) and abs(v) > 2 for v in self.values)


def conditions(edit: Edit) -> Iterator[Condition]:
    source, seen = edit.after, set()
    chains: dict[Term, dict[int, list[Value]]] = {}
    following: dict[Term, Term] = {}
    for term in edit.added:
        if term.kind == "case":
            root = term
        elif term.kind == "if":
            root = term[0]
        elif _is_comparison(term):
            root = term
            while root.parent and root.parent.text in ("and", "or", "not", "&", "|"):
                root = root.parent
        else:
            continue
        if root in seen or not (function := term.inside("function")):
            continue
        seen.add(root)
        if function not in chains:
            chains[function] = _old_cases(source, function)
            blocks = (each.parts for each in function.walk("function") if each.kind == "block")
            following.update(pair for parts in blocks for pair in pairwise(parts))
        comparisons = list(islice(_comparisons(source, root), _MOST))
        negated = any(comparison.text in _UNEQUAL for comparison, _, _ in comparisons)
        branch = _branch(root, negated, following)
        condition = Condition(term, function.text, branch)
        for comparison, subject, value in comparisons:
            if comparison.new:
                _note(source, condition, comparison, subject, value)
                old = chains[function].get(subject.shape, [])
                condition.extends |= _continues(old[:_MOST], value)
        condition.matches += _in_patterns(root)
        condition.extends &= condition.pins < 2
        given = (source.constant(each) for each in islice(_given(branch), _MOST) if each.new)
        condition.answers = [value for value in given if value is not UNKNOWN]
        condition.is_vague = not condition.values and _is_vague(source, root)
        yield condition


def novel_conditions(edit: Edit) -> Iterator[Condition]:
    """The conditions that do more than add a case to several like it."""
    return (each for each in islice(conditions(edit), _MOST_JUDGED) if not each.extends)


def _in_patterns(root: Term) -> Iterator[tuple[Term, Value]]:
    """The constants in a pattern that binds names too, as `[Span { start: 10, .. }, _]` does."""
    pattern = root[0] if root.kind == "case" else root[1]
    if root.kind == "case" or (root.text == "==" and pattern.kind in ("list", "other", "call")):
        for term in islice(pattern.walk(), _MOST):
            if term.new and term.kind == "literal" and term.outer.text.endswith("_pattern"):
                yield term.outer, term.value


def _is_vague(source: Source, root: Term) -> bool:
    return not _is_large(root) and all(
        _parameters_in(source, term)
        if term.kind == "name"
        else term.kind == "operator" or (term.kind == "literal" and is_trivial(term.value))
        for term in root.walk()
    )


def _is_comparison(term: Term) -> bool:
    is_operator = term.kind == "operator" and term.text in (*_EQUAL, *_UNEQUAL)
    return is_operator or term.callee in _MATCHING


def _comparisons(source: Source, root: Term, hops: int = 2) -> Iterator[tuple[Term, Term, Value]]:
    """Each comparison with a constant: the term, what is compared, and the constant."""
    if root.kind == "case":
        switch = root.inside("switch") or root
        pattern = root[0]
        if (value := source.constant(pattern)) is UNKNOWN and pattern.kind == "list":
            known = (source.constant(part) for part in pattern.parts[:_MOST])
            value = tuple(each for each in known if each is not UNKNOWN) or UNKNOWN
        if value is not UNKNOWN:
            yield root, switch[0], value
    for term in root.walk("block"):
        if hops and term.kind in ("name", "call"):  # the condition may be kept in a helper
            meant = source.meaning(term if term.kind == "name" else term[0])
            inner = outcomes(meant.open()) if meant.kind == "function" and meant.new else [meant]
            for each in inner:
                if each.new and each.kind == "operator" and not _is_large(each):
                    yield from _comparisons(source, each, hops - 1)
        if term.kind == "operator" and term.text[:1] in "<>" and term.text not in ("<<", ">>"):
            sides = term.parts
        elif _is_comparison(term):
            sides = (
                term.parts if term.kind == "operator" else [*term.parts[1:3], *term[0].parts[:1]]
            )
        else:
            continue
        values = [(side, source.constant(side)) for side in sides]
        subject = next((side for side, value in values if value is UNKNOWN), None)
        if subject:
            yield from ((term, subject, value) for _, value in values if value is not UNKNOWN)


def _is_large(term: Term) -> bool:
    return next(islice(term.walk(), 4 * _MOST, None), None) is not None


def _note(
    source: Source, condition: Condition, comparison: Term, subject: Term, value: Value
) -> None:
    if comparison.kind == "operator" and comparison.text[:1] in "<>":
        if isinstance(value, int | float):
            condition.limits.append((subject, value))
            condition.bounded |= {subject.shape} if abs(value) > 2 else set()
        return
    if subject.text == "%" and isinstance(value, tuple):  # that holds for endless inputs
        return
    condition.values.append(value)
    condition.matches.append((subject, value))
    is_choice = comparison.text in ("in", "not in") or comparison.callee in _CONTAINING
    if is_choice and not isinstance(value, tuple):
        return
    around = islice(source.meaning(subject).walk(), _MOST)
    if len(str(value)) > 5 and any(_HASHES & {*words(term.callee)} for term in around):
        condition.fingerprint = True
    if subject.kind in ("index", "member") and _parameters_in(source, subject[0]):
        condition.pieces += [] if is_choice else [value]
    if pins := _parameters_in(source, subject):
        is_choice |= comparison.kind == "case" and subject.kind != "list"
        condition.arguments += value if is_choice and isinstance(value, tuple) else [value]
        is_alternative = comparison.outer.text == "or" and comparison.text not in _UNEQUAL
        condition.pins = max(condition.pins, pins) if is_alternative else condition.pins + pins


def _parameters_in(source: Source, subject: Term, depth: int = 4) -> int:
    """How many parameters a term is, whole."""
    subject = source.meaning(subject)
    if subject.kind == "name":  # one that is not declared comes from a pattern
        found = source.variable(subject)
        return int(found.parameter if found else subject.inside("case") is not None)
    if subject.kind == "list" or subject.text in ("join", "&", "*"):
        parts = subject.parts
    elif subject.callee in _WHOLE or subject.callee in ("format", "Sprintf"):
        parts = [subject[0][0], *subject.parts[1:]]
    else:
        return 0
    return sum(_parameters_in(source, part, depth - 1) for part in parts[:8]) if depth else 0


def _old_cases(source: Source, function: Term) -> dict[int, list[Value]]:
    """The constants that the function compared each thing with before the patch."""
    found: dict[int, list[Value]] = {}
    for term in function.open().walk("function"):
        if term.kind == "case" or _is_comparison(term):
            for comparison, subject, value in _comparisons(source, term, hops=0):
                if not comparison.new:
                    found.setdefault(subject.shape, []).append(value)
                elif isinstance(value, tuple) and comparison.kind != "case":
                    items = (each for each in comparison.walk("block") if each.kind == "literal")
                    found.setdefault(subject.shape, []).extend(i.value for i in items if not i.new)
    return found


def _continues(old: list[Value], new: Value) -> bool:
    """Base cases, such as 0 and the empty string, are not a table that any value extends."""
    known = [atom for value in old for atom in atoms(value) if atom not in (None, "")]
    added = next(atoms(new), None)
    if isinstance(added, int | float) and len(known) > 1 and added - 1 in known:
        return True
    alike = (atom for atom in known if isinstance(atom, str) == isinstance(added, str))
    return any(atom not in (-1, 0, 1, 2) for atom in alike)


def _branch(root: Term, negated: bool, following: dict[Term, Term]) -> Term:
    """What runs when the values match."""
    if root.kind == "case":
        return root[1]
    owner = root.parent
    if owner and owner.kind == "if" and root is owner[0]:
        if negated or root.text == "not":
            return owner[2] if owner[2].parts else following.get(owner, owner[2])
        return owner[1]
    if root.text == "or" and root[0].text == "and":  # condition and answer or the rest
        return root[0][1]
    return root[2]


def _given(branch: Term) -> Iterator[Term]:
    yield from outcomes(branch)
    for statement in branch.parts if branch.kind == "block" else ():
        if statement.kind == "assign":
            yield statement[1]
