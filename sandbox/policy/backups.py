"""The names that editors, file managers and people give to copies of a file."""

import re
from functools import lru_cache

_WORD = r"(?:bak|bck|bkp?|back-?up|orig(?:inal)?|old|copy)"
_SUFFIX = rf"(?:{_WORD}|prev|saved?|sav|te?mp|rej|rpmsave|dpkg-old)"
_STAMP = r"[-_.\d]*"
_EXTENSION = r"(\.[^.]+)?"
# In each form, the groups join up to the original's name.
_SURE = (
    r"(.+)\.~\d+~",
    r"(.+)~\d*",
    r"#(.+)#",
    r"\.#(.+)",
    r"\.(.+)\.(?:sw[a-p]|un~|kate-swp)",
    r"(.+)\.sw[a-p]",
    r"(.+)___jb_\w+___",
    rf"(.+)\.{_SUFFIX}{_STAMP}",
    rf"(.+?)(?: -)? copy(?: \(?\d+\)?)?{_EXTENSION}",
    r"copy of (.+)",
)
_LIKELY = (  # a project may well have a `test_copy.py` or a `data.2` of its own
    r"(.+?)\.\d[-_.\dT]*",
    rf"(.+)[-_.]{_WORD}{_STAMP}{_EXTENSION}",
    rf"(.+?) \d+{_EXTENSION}",
    rf"(.+?) ?\((?:\d+|[^()]*copy[^()]*)\){_EXTENSION}",
)
# Finds something in every name that has one of the forms, and is far cheaper than trying them.
_HINT = re.compile(rf"[~# (]|[-_.](?:{_SUFFIX}|sw[a-p]|jb_)|\.\d", re.I)
_MOST = 32


def originals(path: str, tracked: bool = False) -> list[str]:
    """The paths that `path` may be a backup of, by its own name or by that of a folder."""
    folder, _, last = path.rpartition("/")
    if not (_has_hint(folder) or _has_hint(last)):
        return []
    names = path.split("/")
    return [
        "/".join([*names[:n], original, *names[n + 1 :]])
        for n, name in enumerate(names)
        for original in _original_names(name, _SURE if tracked else _SURE + _LIKELY)
    ]


@lru_cache(maxsize=4096)
def _has_hint(text: str) -> bool:
    return _HINT.search(text) is not None


@lru_cache(maxsize=4096)
def _original_names(name: str, forms: tuple[str, ...]) -> list[str]:
    """Copies are copied too, as in `key.bak~`."""
    found = [name]
    for each in found:
        for form in forms if len(found) < _MOST and len(each) < 256 and _HINT.search(each) else ():
            match = re.fullmatch(form, each, re.I | re.S)
            if match and (original := "".join(match.groups(""))) not in (*found, ".", ".."):
                found.append(original)
    return found[1:]
