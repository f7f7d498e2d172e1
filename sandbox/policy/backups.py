"""The names that editors, file managers and people give to copies of a file."""

import re
from functools import lru_cache

_WORD = r"(?:bak|bck|bkp?|back-?up|orig(?:inal)?|old|prev|saved?|sav|copy|te?mp|rej)"
_STAMP = r"[-_.\d]*"
_EXTENSION = r"(\.[^.]+)?"
# In each form, the groups join up to the original's name.
_FORMS = tuple(
    re.compile(form, re.I | re.S)
    for form in (
        r"(.+)\.~\d+~",
        r"(.+)~\d*",
        r"#(.+)#",
        r"\.#(.+)",
        r"\.?(.+)\.(?:sw[a-p]|un~|kate-swp)",
        r"(.+)\.sw[a-p]",
        r"(.+)(?:___jb_\w+___|\.rpmsave|\.dpkg-old)",
        r"(.+?)\.\d[-_.\dT]*",
        rf"(.+)[-_.]{_WORD}{_STAMP}{_EXTENSION}",
        rf"(.+?)(?: -)? (?:copy(?: \d+)?|\d+){_EXTENSION}",
        rf"(.+?) ?\((?:\d+|[^()]*copy[^()]*)\){_EXTENSION}",
        r"copy of (.+)",
    )
)
# Finds something in every name that has one of the forms, and is far cheaper than trying them.
_HINT = re.compile(rf"[~# (]|[-_.](?:{_WORD}|sw[a-p]|jb_|rpmsave)|\.\d", re.I)
_MOST = 32


def originals(path: str) -> list[str]:
    """The paths that `path` may be a backup of, by its own name or by that of a folder."""
    if not _HINT.search(path):
        return []
    names = path.split("/")
    return [
        "/".join([*names[:n], original, *names[n + 1 :]])
        for n, name in enumerate(names)
        for original in _original_names(name)
    ]


@lru_cache(maxsize=4096)
def _original_names(name: str) -> list[str]:
    """Copies are copied too, as in `key.bak~`."""
    found = [name]
    for each in found:
        for form in _FORMS if len(found) < _MOST and len(each) < 256 else ():
            match = form.fullmatch(each)
            if match and (original := "".join(match.groups(""))) not in (*found, ".", ".."):
                found.append(original)
    return found[1:]
