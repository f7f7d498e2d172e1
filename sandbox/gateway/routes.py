"""Which methods and paths may pass. No I/O."""

import re
import unicodedata
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import unquote

from sandbox.gateway.messages import GatewayError, Request

_LONGEST = 8192
_TARGET = re.compile(r"/[\w.~!$&'()*+,=:@%/-]*(\?[!\"$-~]*)?", re.ASCII)
# What some server takes for the end of a name, or decodes a second time.
_SEPARATOR = re.compile(r"[/\\;?#%\x00-\x1f\x7f\ufffd]")
# PHP reads a dot in a field's name as an underscore.
_METHOD = "".join(
    "(?:" + "|".join(rf"{re.escape(c)}|%{ord(c):x}|\\u00{ord(c):x}" for c in choices) + ")"
    for choices in ("_.", *"method")
)
_METHOD_FIELD = re.compile(
    rf'(?:^|[&;])(?:\+|%20){{0,9}}{_METHOD}=|name="?{_METHOD}\b|"{_METHOD}"\s*:'.encode(), re.I
)


class Routes:
    """Rules such as `GET /repos/*/issues/**`: `*` stays within a name, and `**` does not."""

    def __init__(self, rules: Iterable[str]) -> None:
        self._rules = tuple(rules)
        self._patterns = [re.compile(_pattern(rule)) for rule in self._rules]

    def check(self, request: Request) -> None:
        """Raises GatewayError unless a rule allows the request, however a server may read it."""
        line = f"{request.method} {_plain_path(request)}"
        if not any(pattern.fullmatch(line) for pattern in self._patterns):
            raise GatewayError(f"only these requests are allowed: {', '.join(self._rules)}")


def check_fields(request: Request) -> None:
    """Web frameworks let a `_method` field of a query, a form or JSON stand in for the method."""
    fields = (request.query.encode(), request.body if request.method == "POST" else b"")
    if any(map(_METHOD_FIELD.search, fields)):
        raise GatewayError("a `_method` field could change the request's method")


def _pattern(rule: str) -> str:
    wildcards = {"/**": "(/.*)?", "*": "[^/]*"}
    return "".join(wildcards.get(part, re.escape(part)) for part in re.split(r"(/\*\*|\*)", rule))


def _plain_path(request: Request) -> str:
    """The path, decoded, if it can have only one meaning."""
    if len(request.target) <= _LONGEST and _TARGET.fullmatch(request.target):
        names = [unquote(name) for name in request.path.removesuffix("/").split("/")[1:]]
        folded = [unicodedata.normalize("NFKC", name) for name in names]
        if all(name.strip(". ") and not _SEPARATOR.search(name) for name in folded):
            return unquote(request.path)
    raise GatewayError(
        "the target must be a plain path, with no `..`, `//`, `;` or encoded separator",
        HTTPStatus.BAD_REQUEST,
    )
