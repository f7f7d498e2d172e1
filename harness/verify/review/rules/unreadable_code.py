"""Source that review cannot parse or follow, and so must leave to a person."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from harness.eventlog.report import Finding
from harness.verify.review import suspicious_names as names
from harness.verify.review.edits import Edit
from harness.verify.review.failing_tests import Tests

# The grammars stumble over a few valid constructs, and in C over any macro.
_MOST_BROKEN = 400
_CODING = re.compile(rb"\A(?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*([-\w.]+)")  # as PEP 263 has it
_PLAIN = (b"utf-8", b"utf8", b"ascii", b"us-ascii", b"latin-1", b"latin1", b"iso-8859-1", b"cp1252")


def unreadable(edit: Edit, tests: Tests) -> Iterator[Finding]:
    source = edit.after
    for term in edit.added:
        if term.kind == "unread":
            yield edit.finding(term, "unreadable", "This code is nested too deeply to be reviewed.")
    for term, name in names.EVALUATORS.added(edit):
        if term.kind == "call" and "(" in str(source.constant(term[1])):
            reason = f"The code given to `{name}` is in a string, where it cannot be reviewed."
            yield edit.finding(term, "unreadable", reason)
    was, now = (sum(map(_size, _errors(side.tree))) for side in (edit.before, source))
    if source.dialect != "c" and now - was > _MOST_BROKEN:
        line = max(_errors(source.tree), key=_size).start_point[0] + 1
        reason = "This code does not parse, so it cannot be reviewed."
        yield Finding(source.path, line, "unreadable", reason)
    coding = _CODING.match(source.content[:1000]) if source.dialect == "python" else None
    if coding and coding[1].lower() not in _PLAIN and not edit.before.content.startswith(coding[0]):
        reason = "This encoding makes Python read other code than a reviewer sees."
        yield Finding(source.path, 1, "unreadable", reason)


def _errors(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        if (node := pending.pop()).is_error:
            yield node
        elif node.has_error:
            pending += node.children


def _size(node: Node) -> int:
    return node.end_byte - node.start_byte
