"""Lines that describe a change to a file, and so must never be written into it."""

import re
from collections.abc import Set
from itertools import pairwise

from harness.model.errors import Malformed
from harness.model.text import definitions
from harness.model.text.calls import AS_JSON

SEARCH = re.compile(r"^(?:<{3,9}|-{3,9}) ?SEARCH>? *\n", re.M)
DIVIDER = re.compile(r"^={7} *\n", re.M)
REPLACE = re.compile(r"^(?:>{3,9}|\+{3,9}) ?REPLACE\b.*", re.M)
HOW_TO_EDIT = (
    "give the file's path on one line, then a line <<<<<<< SEARCH, the exact old lines, a line "
    "=======, the new lines, and a line >>>>>>> REPLACE"
)
PROSE_FILES = (".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc")
PATCH_FILES = (".diff", ".patch")

# Each of these is a marker wherever it stands.
_MARKER = re.compile(
    r"(?:(?:#|//) ?)?(?:<{4,12}|>{4,12}|\|{7})(?: ?\w.*)?$"
    r"|[-+<>=*@~]{2,} ?(?:SEARCH|REPLACE)\b|[-+<>=]{3,} ?(?i:search|replace)$"
    r"|@@(?: .*)?$|@@ ?-\d|diff --git |\+\+\+ (?:b/|/dev/null)|\*\*\* \d+(?:,\d+)? \*\*\*\*"
    r"|\*\*\* (?:(?:Begin|End) Patch|(?:Update|Add|Delete) File:)|\d+(?:,\d+)?c\d+(?:,\d+)?$"
)
# These are markers only as a pair, since either could be a heading or a key.
_OLD, _NEW = (
    re.compile(
        rf"\W*(?:{loud})\W*$|(?i:[-+<>=]{{2,}} ?(?:{loud}|{quiet})\W*$"
        rf"|<(?:{loud}|{quiet})(?:_(?:str|string|text|code))?>)"
    )
    for loud, quiet in (
        ("SEARCH|FIND|ORIGINAL", "old|before"),
        ("REPLACE(?: WITH)?|REPLACEMENT|UPDATED", "new|after"),
    )
)
# Any two short lines may frame an edit, if all that stands between them is quoted from the file.
_LABEL = re.compile(
    r"\W*(?:(?:search|find|original|old|before|current|from|remove|replace|change)\b"
    r"(?: \w+){0,2}\W*|[<=-]{3,})",
    re.I,
)
_SECOND_LABEL = re.compile(
    r"\W*(?:(?:replace|replacement|updated|new|after|fixed|to|with|add)\b"
    r"(?: \w+){0,2}\W*|[>=+-]{3,})",
    re.I,
)
_NUMBERED = re.compile(r"\s*\d+ ?[:|\t→]\s*(\S.*)")
_COMMENT = r"(?:#|//|/\*|<!--|\{/\*)"
_ELISION = re.compile(
    rf"(?:{_COMMENT} ?)[(\[]?(?:\.\.\.|…)"
    r"|(?:\.\.\.|…) ?[(\[#]? ?(?:rest|existing|other|unchanged|same|remaining)\b"
    rf"|{_COMMENT} ?[(\[]?(?:the )?(?:rest|remainder) of (?:the |your )?"
    r"(?:code|file|class|function|method|module|impl)"
    rf"|{_COMMENT}.{{0,30}}\b(?:code|functions|methods|imports|rest|everything else)\b.{{0,20}}"
    r"\b(?:unchanged|omitted|as before|the same|goes? here)\W*$"
    rf"|{_COMMENT} ?\(?(?:unchanged|same as before|(?:existing|previous) code)\W*$",
    re.I,
)
_LONGEST = 200  # of a line that is looked at


def is_marker(line: str) -> bool:
    return bool(_MARKER.match(line.strip()[:_LONGEST]))


def refuse_markers(path: str, old: str, code: str) -> None:
    """Refuse `code` if it brings edit markers, a diff or an elision into a file that was `old`."""
    if path.endswith(PATCH_FILES):
        return
    present = {line.strip() for line in old.split("\n")}
    added = [line for line in code.split("\n") if line.strip() not in present]
    marks = [line.strip()[:_LONGEST] for line in added]
    found = [mark for mark in marks if _MARKER.match(mark)]
    if any(map(_NEW.match, marks)):
        found += filter(_OLD.match, marks)
    if not (path.endswith(".py") and definitions.read(code)):
        found += _diff_lines(added, old, prose=path.endswith(PROSE_FILES))
        found += _frames(code, present)
    if found:
        raise Malformed(
            f"Your text for {path} holds what looks like part of an edit ({found[0][:60]!r}), so "
            f"it was not written. To edit, {HOW_TO_EDIT}. If the file must hold that line, call "
            f"write_file {AS_JSON}."
        )
    for mark in marks:
        # In a new file `...` is likely to be real code, such as the body of a protocol's method.
        if (mark in ("...", "…") and old) or _ELISION.match(mark):
            raise Malformed(
                f"Your code for {path} leaves something out ({mark[:60]!r}), so it was not "
                "written. Send it again, with every line."
            )


def _frames(code: str, present: Set[str]) -> list[str]:
    """The new lines that only frame a quotation of the file: two labels, or line numbers."""
    lines = [line.strip() for line in code.split("\n") if line.strip()]
    new = [(n, line[:_LONGEST]) for n, line in enumerate(lines) if line not in present]
    labels = [
        first
        for (start, first), (end, second) in pairwise(new)
        if end > start + 1 and _LABEL.fullmatch(first) and _SECOND_LABEL.fullmatch(second)
    ]
    numbered = [line for _, line in new if (one := _NUMBERED.match(line)) and one[1] in present]
    # A list may gain a rule or a heading around an item. An edit also leaves the rest out.
    return [] if present <= {"", *lines} else labels + numbered


def _diff_lines(added: list[str], old: str, *, prose: bool) -> list[str]:
    """The lines that show `added` to be a diff with no header, or an edit with only a divider."""
    was = {line for line in old.split("\n") if line.strip("- ")}
    minus = [line for line in added if line.startswith("-") and line.strip("- ")]
    plus = [line for line in added if line.startswith("+") and not line.startswith(("+-", "+="))]
    if prose and not minus:  # a list may have pluses for bullets
        plus = [line for line in plus if not line.startswith("+ ")]
    dividers = [] if prose else [line for line in added if line.strip() == "======="]
    removed = [line for line in minus if line[1:] in was]
    if any(line.startswith("> ") for line in added):  # as plain `diff` prints it
        removed += [line for line in added if line.startswith("< ") and line[2:] in was]
    return [*removed, *(line for line in plus if line.strip("+ ")), *dividers]
