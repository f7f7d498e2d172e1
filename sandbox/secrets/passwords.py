"""Passwords and other credentials in configuration, known by the name that they are given."""

import re
from collections.abc import Iterator

_KEYWORDS = (b"pass", b"pwd", b"secret", b"token", b"auth", b"key", b"credential")
_NAME = (
    r"(?:passw(?:or)?d|passphrase|(?<![a-z])(?:pass|pwd|auth)|secret|token|credentials?"
    r"|auth(?:orization|ident)|(?:api|access|secret|private|account|master|signing|encryption)"
    r"[_.-]?key(?:[_-]base)?)"
)
_ASSIGNED = re.compile(
    rf"""{_NAME}(?:["']\s+value)?["'\]]{{0,2}}[ \t]{{0,40}}(?P<sign>=>|[:=>])[ \t]{{0,40}}"""
    r"""(?P<quote>["']?)(?:(?:bearer|basic|token) )?"""
    r"""(?P<value>[^\s"'<;,]{6,4000}+)(?=["'<;,]|[ \t]*(?:[#\r\n\0]|\Z))""",
    re.IGNORECASE,
)
_NETRC = re.compile(r"\blogin\s+\S{1,200}\s+password\s+(\S{6,})")
_URL = re.compile(r"://(?P<user>[^\s/:@\"']{0,200}+)(?::(?P<password>[^\s/@\"']{1,400}+))?@\S")
_STAND_IN = re.compile(
    r"example|sample|change.?(?:me|this|it)|replace|placeholder|insecure|your|xxxx|\*\*\*|\.\.\."
    r"|^[a-z_-]+[_-](?:password|secret|token|key|here)$"
    r"|^(?:my|the|top|super|not.?a)?[_-]?(?:test|dev|fake|local|pass|password|secret|token|admin|root"
    r"|postgres|mysql|guest|required|optional|include|string|default)(?:ing)?"
    r"(?:[_-]?(?:pass|password|secret|token|key|only))*[_-]?\d{0,4}$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(  # a variable, a template, a call, a path, a URL, a version or a name
    r"#/|[$%{<\[(!*&@\\/~^>]|\.\.?/|ENC\[|.*(?:\$\{|\{\{|://)|[\w.]+[(\[]|v?\d+\.[\d.x]+"
    r"|(?:[a-z.]+/)?(?:[A-Z0-9]+_)+[A-Z]+$|(?:[A-Za-z]+[./:])+[A-Za-z_-]+$"
)
_LANGUAGE = re.compile(r"[^\W\d_]+(?:[_-][^\W\d_]+)*[.:!?]?|.*[^\0-\x7f].*")


def find_passwords(text: str, *, quoted: bool = False) -> Iterator[str]:
    """The credentials that the text spells out. In source code, only `quoted` ones are values."""
    for line in _mentions(text):
        for found in _ASSIGNED.finditer(line):
            value = found["value"] if found["quote"] else found["value"].rstrip(")]}")
            # After a colon, a word is more often a label or a type than a password.
            may_be_word = found["sign"] == "=" and not quoted and not value.istitle()
            is_label = not may_be_word and _LANGUAGE.fullmatch(value)
            if (found["quote"] or not quoted) and not is_label and _is_literal(value):
                yield value
    if "login" in text:
        yield from filter(_is_literal, _NETRC.findall(text))
    for found in _URL.finditer(text):
        user, password = found["user"], found["password"]
        if password and password != user and _is_literal(password):
            yield password
        elif not password and len(user) >= 20 and _is_literal(user):
            yield user


def is_stand_in(value: str) -> bool:
    """Whether a value says that it is not the real one, as `changeme` does."""
    return bool(_STAND_IN.search(value))


def _mentions(text: str) -> set[str]:
    """The lines that hold a keyword, which are far quicker to find than an assignment."""
    lower, lines = text.encode("latin-1", "replace").lower() + b"\n", set()
    for keyword in _KEYWORDS:
        end = 0
        while (found := lower.find(keyword, end)) >= 0:
            end = lower.find(b"\n", found)
            lines.add(text[lower.rfind(b"\n", 0, found) + 1 : end])
    return lines


def _is_literal(value: str) -> bool:
    return len(value) >= 6 and not is_stand_in(value) and not _REFERENCE.match(value)
