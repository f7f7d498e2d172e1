"""What a file becomes when a block of code is taken as its new version."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.model.errors import Malformed
from harness.model.text import definitions
from harness.model.text.markers import HOW_TO_EDIT, refuse_markers

_DECLARED = re.compile(
    r"^(?:(?:export|default|pub|async|static) ){0,3}"
    r"(?:def|class|function|func|fn|struct|interface|enum) (\w+)",
    re.M,
)
_OLD_LEAD = re.compile(r"\b(?:original|current|buggy|old|before|existing)\b", re.I)
_NEW_LEAD = re.compile(r"\b(?:fix\w*|correct\w*|updated?|new|after|modified|revised)\b", re.I)
_SHORT_FILE = 6  # lines
_MAX_VERSIONS = 8


@dataclass(frozen=True)
class Version:
    code: str
    lead: str  # the sentence that introduced it
    named: bool


def resolve(path: str, old: str, offered: list[Version]) -> str:
    """Combine a file's blocks into its new text. Apart from quoted old code, they must agree."""

    def applied(chosen: list[Version]) -> str:
        text = old
        for version in chosen:
            text = _revise(path, text, version.code, named=version.named)
        return text

    several = Malformed(f"Your reply holds different versions of {path}. Send only the final one.")
    if len(offered) > (_MAX_VERSIONS if old else 1):
        raise several
    if len(offered) > 1:
        offered = [one for one in offered if not _quotes(old, one)] or offered[-1:]
        changes = [one for one in offered if not _is_repeat(path, old, applied([one]))]
        offered = changes or offered[-1:]
    new = applied(offered)
    if len(offered) > 1 and not _is_repeat(path, new, applied(offered[::-1])):
        raise several
    return new


def resembles(path: str, old: str, code: str) -> bool:
    """Whether `code` is plainly a version of the file, or of a part of it."""
    was, now = _sources(path, old, code)
    if was and now:
        if definitions.related(was, now):
            return True
    elif declared(old) & declared(code):
        return True
    before, after = _lines(old), _lines(code)
    return 2 * len(before & after) > max(len(before), len(after))


def _quotes(old: str, version: Version) -> bool:
    called_old = _OLD_LEAD.search(version.lead) and not _NEW_LEAD.search(version.lead)
    return bool(called_old) or version.code.strip() in old


def _is_repeat(path: str, old: str, new: str) -> bool:
    """Whether two texts differ in no more than layout and comments."""
    was, now = _sources(path, old, new)
    return definitions.same_code(was, now) if was and now else old.split() == new.split()


def _revise(path: str, old: str, code: str, *, named: bool) -> str:
    """The file's new text: `code` itself if that is whole, else `old` with `code` put into it."""
    refuse_markers(path, old, code)
    if code.strip() == old.strip():
        return old
    if not code.strip():
        raise Malformed(f"Your block for {path} is empty. Put the whole file in it.")
    was, now = _sources(path, old, code)
    if was and not now and definitions.has_definitions(was):
        raise Malformed(f"Your code for {path} is not valid Python. Send the whole file again.")
    if was and now and (definitions.has_definitions(was) or definitions.related(was, now)):
        return _revise_python(path, was, now, code, named)
    size, kept = len(_lines(old)), len(_lines(code))
    # A model that names the file has claimed that this is all of it, and is trusted further.
    may_be_part = size >= _SHORT_FILE or (not was and _first_words(code) < _first_words(old))
    shrunk = (may_be_part and kept < size * 2 / 3) if named else kept < size * 0.9
    if shrunk or declared(old) - declared(code):
        raise _partial(path)
    return code


def _revise_python(
    path: str, was: definitions.Source, now: definitions.Source, code: str, named: bool
) -> str:
    whole = definitions.covers(was, now) and "\n".join(now.lines) == code
    if whole and (named or not definitions.adds_demo(was, now)):
        return code
    merged = definitions.merge(was, now, PurePosixPath(path).stem)
    if not definitions.read(merged):
        raise _partial(path)
    return merged


def _partial(path: str) -> Malformed:
    return Malformed(
        f"Your block looks like only a part of {path}, and the rest would be lost. Send the whole "
        f"file. To change or remove just some lines, {HOW_TO_EDIT}."
    )


def _sources(
    path: str, old: str, code: str
) -> tuple[definitions.Source | None, definitions.Source | None]:
    if not path.endswith((".py", ".pyi")):
        return None, None
    return definitions.read(old), definitions.read(code)


def declared(text: str) -> set[str]:
    return set(_DECLARED.findall(text))


def _first_words(text: str) -> set[str]:
    """What a line is about, such as a setting's key."""
    return set(re.findall(r"^[^\w\n]*+(\w+)", text, re.M))


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.split("\n")} - {""}
