"""Terms: the one small syntax tree that every language is parsed into, and that rules read."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Literal

Scalar = str | int | float | bool | None

_SEPARATORS = bytes(b if b > 127 or f"a{b:c}".isidentifier() else ord(" ") for b in range(256))

# Each kind's first parts. Whatever else the syntax holds comes after them, so nothing goes unread.
Kind = Literal[
    "literal",  # `value`
    "name",  # `text`
    "type",  # `text`
    "module",  # `text` is a dotted path; an import assigns one to a name
    "member",  # the owner; `text` is the member's name
    "index",  # the owner, the key
    "call",  # the callee, the arguments
    "operator",  # the operands; `text` is "==", "and", "not", "in", "+" and so on
    "cast",  # the value, the type
    "list",  # the items of any collection, record or argument list
    "pair",  # the key, the value
    "declare",  # the target, the value
    "assign",  # the target, the value; `text` is "=", "+=", "++" and so on
    "delete",  # the target
    "global",  # the names that a function does not own
    "if",  # the condition, a block, the other block; also a conditional expression
    "switch",  # the subject, a block of cases
    "case",  # the pattern, a block
    "loop",  # the target, the collection
    "function",  # a list of parameters, a block; `text` is its name
    "class",  # the bases or the trait, a block; `text` is its name
    "return",  # the value
    "throw",
    "assert",
    "block",  # the statements
    "attribute",  # Rust's #[...] and cfg!(...), C's #ifdef; `text` has the words
    "doc",  # a string that stands alone
    "test",  # a test inside a source file; closed until it is read as evidence
    "unread",  # nested too deeply
    "nothing",  # a part that is absent
    "other",
]


class Term:
    __slots__ = ("closed", "kind", "line", "new", "parent", "parts", "shape", "text", "value")

    def __init__(
        self,
        kind: Kind,
        line: int,
        parts: Sequence["Term"] = (),
        text: str = "",
        value: Scalar = None,
    ) -> None:
        self.kind, self.line, self.text, self.value = kind, line, text, value
        self.parts = list(parts)
        self.parent: Term | None = None
        self.new = False
        # The source of a body that has not been read yet, and the way to read it.
        self.closed: tuple[bytes, Callable[[], Term]] | None = None
        for part in parts:
            part.parent = self
        # Blocks are left out, so that a statement stays the same when only its body changes.
        shapes = [part.shape for part in parts if part.kind != "block"] if parts else ()
        self.shape: int = hash((kind, text, *shapes))

    def __getitem__(self, index: int) -> "Term":
        return self.parts[index] if index < len(self.parts) else Term("nothing", self.line)

    def open(self) -> "Term":
        """The body of a function or a test. Most are never read, which keeps review quick."""
        if self.closed:
            self.parts[1], self.closed = self.closed[1](), None
            self.parts[1].parent = self
        return self[1]

    def walk(self, *closed: Kind) -> Iterator["Term"]:
        """This term and those under it, in order, without entering those of the given kinds.

        A body that is opened when its function is reached is walked too.
        """
        yield self
        pending = self.parts[::-1]
        while pending:
            yield (term := pending.pop())
            if term.parts and term.kind not in closed:
                pending += term.parts[::-1]

    def above(self) -> Iterator["Term"]:
        term = self.parent
        while term:
            yield term
            term = term.parent

    def inside(self, *kinds: Kind) -> "Term | None":
        term = self.parent
        while term and term.kind not in kinds:
            term = term.parent
        return term

    @property
    def outer(self) -> "Term":
        """The parent. The root is its own."""
        return self.parent or self

    @property
    def guard(self) -> "Term | None":
        """The nearest conditional around it, within its own function."""
        nearest = self.inside("if", "function")
        return nearest if nearest and nearest.kind == "if" else None

    @property
    def statement(self) -> "Term":
        term = self
        while term.parent and term.parent.kind != "block":
            term = term.parent
        return term

    @property
    def callee(self) -> str:
        """The last word of what a call calls."""
        return self[0].text if self.kind == "call" else ""

    @property
    def root(self) -> "Term":
        """The `a` of `a.b[c].d()`."""
        term = self
        while term.kind in ("member", "index", "call", "cast") and term.parts:
            term = term.parts[0]
        return term


def parameters(function: Term) -> list[str]:
    """Their names, without the receiver."""
    targets = [
        part[0] if part.kind in ("declare", "assign") else part for part in function[0].parts
    ]
    names = [term.text for target in targets for term in target.walk() if term.kind == "name"]
    return names[1:] if names[:1] in (["self"], ["cls"]) else names


def home(term: Term) -> tuple[str, ...]:
    """The names of the functions and classes around a term."""
    return tuple(outer.text for outer in term.above() if outer.kind in ("function", "class"))


def outcomes(term: Term) -> Iterator[Term]:
    """The expressions that a block or a conditional may end with."""
    if term.kind == "block":
        if term.parts:
            yield from outcomes(term.parts[-1])
    elif term.kind == "if":
        yield from outcomes(term[1])
        yield from outcomes(term[2])
    elif term.kind == "switch":
        for case in term[1].parts:
            yield from outcomes(case[1])
    elif term.kind == "return":
        yield from outcomes(term[0])
    elif term.kind not in ("nothing", "throw", "loop", "assign", "declare", "assert", "doc"):
        yield term


def refuses(branch: Term) -> bool:
    """Whether a branch begins by raising an error, or by returning one as Go and Rust do."""
    given = branch[0][0] if branch[0].kind == "return" else branch[0]
    last = given.parts[-1] if given.kind == "list" and given.parts else given
    is_error = last.callee in ("Err", "Errorf", "panic", "bail") or last.root.text == "errors"
    return branch[0].kind == "throw" or is_error


def results(function: Term) -> list[Term]:
    """All that a function may return."""
    returns = [term for term in function.open().walk("function") if term.kind == "return"]
    return list(dict.fromkeys(each for term in returns for each in outcomes(term)))


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """`JEST_WORKER_ID`, `assertEqual` or `a/b.c`, as lower-case words."""
    spaced = [
        " " if not this.isalnum() else f" {this}" if this.isupper() and last.islower() else this
        for last, this in zip(f" {name}", name, strict=False)
    ]
    return tuple("".join(spaced).lower().split())


def identifiers(code: bytes) -> set[str]:
    return set(code.translate(_SEPARATORS).decode(errors="replace").split())


def runs(text: str) -> list[str]:
    """The runs of letters and digits at the start of a text, in lower case."""
    return re.findall(r"[^\W_]+", text[:300].lower())


def vocabulary(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


def in_main(term: Term) -> bool:
    """Whether this is a program's entry point, where arguments and exits belong."""
    for outer in term.above():
        if outer.kind == "function" and outer.text == "main":
            return True
        if outer.kind == "if" and asks_if_main(outer[0]) and term is not outer[2]:
            return True
        term = outer
    return False


def asks_if_main(condition: Term) -> bool:
    """As `__name__ == "__main__"` and `require.main === module` do."""
    sides = {side.text for side in condition.parts}
    return condition.text == "==" and sides in ({"__name__", "'__main__'"}, {"main", "module"})
