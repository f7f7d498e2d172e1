"""Passwords and other credentials in configuration, known by the name that they are given."""

import re
from collections.abc import Iterator

_KEYWORDS = ("pass", "pwd", "secret", "token", "auth", "key", "credential")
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
_URL = re.compile(r"://(?P<user>[^\s/:@\"']{0,200}+)(?::(?P<password>[^\s/@\"']{1,400}+))?@(\S)")
_STAND_IN = re.compile(
    r"example|sample|change.?(?:me|this|it)|replace|placeholder|insecure|your|xxxx|\*\*\*|\.\.\."
    r"|^[a-z_-]+[_-](?:password|secret|token|key|here)$"
    r"|^(?:my|the|top|super|not.?a)?[_-]?(?:test|dev|fake|local|pass|password|secret|token|admin|root"
    r"|postgres|mysql|guest|required|optional|include|string|default)(?:ing)?"
    r"(?:[_-]?(?:pass|password|secret|token|key|only))*[_-]?\d{0,4}$",
    re.IGNORECASE,
)
_REFERENCE = re.compile(  # a variable, a template, a call, a path, a URL, a version or a name
    r"[$%{<\[(!*&@\\/~^>]|\.\.?/|ENC\[|.*(?:\$\{|\{\{|://)|[\w.]+[(\[]|v?\d+\.[\d.x]+"
    r"|(?:[a-z.]+/)?(?:[A-Z0-9]+_)+[A-Z]+$|(?:[A-Za-z]+[./:])+[A-Za-z_-]+$"
)
_LANGUAGE = re.compile(r"[^\W\d_]+(?:[_-][^\W\d_]+)*[.:!?]?|.*[^\0-\x7f].*")


def find_passwords(text: str, *, quoted: bool = False) -> Iterator[str]:
    """The credentials that the text spells out. In source code, only `quoted` ones are values."""
    lower = text.lower()
    if any(keyword in lower for keyword in _KEYWORDS):
        for found in _ASSIGNED.finditer(text):
            value = found["value"] if found["quote"] else found["value"].rstrip(")]}")
            # After a colon, a word is more often a label or a type than a password.
            is_label = _LANGUAGE.fullmatch(value) and (
                quoted or found["sign"] != "=" or value.istitle()
            )
            if (found["quote"] or not quoted) and not is_label and _is_literal(value):
                yield value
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


def _is_literal(value: str) -> bool:
    return len(value) >= 6 and not is_stand_in(value) and not _REFERENCE.match(value)
