"""The wrapper of each linter and type checker. `complaints` knows their options and output."""

from __future__ import annotations

import re

from ..shim import deactivate
from .child import capture, hand_over, say
from .complaints import CHECKS, Complaint
from .journal import SELECTED, SELECTING, Journal, relative
from .options import has

# What an edit elsewhere in the file, or on the line, would change.
_POSITION = re.compile(r"\b(lines?|cell|column) \d+(?::\d+|-\d+)?|\(\d+ > \d+[^)]*\)")


def lint(tool: str, command: list[str], arguments: list[str]) -> int:
    deactivate()
    check = None if has(arguments, "-h", "--help", "-V", "--version") else CHECKS[tool](arguments)
    if check is None:
        hand_over([*command, *arguments])
    wanted = not SELECTING or any(test.startswith(f"{check.name}::") for test in SELECTED)
    if not (wanted or check.builds):
        return 0
    journal = Journal.start("linters")
    done = capture([*command, *check.arguments])
    try:
        found = check.read(done)
    except (ValueError, LookupError, TypeError, AttributeError):
        say(done.stdout)
        say(done.stderr, 2)
        return journal.close(done.code)
    say("".join(map(_shown, found)) if check.json else done.stdout)
    say(done.stderr, 2)
    complaints = [each for each in found if each.fails] if done.code else []
    for complaint in complaints:
        _record(journal, check.name, complaint)
    if not done.code or (complaints and done.code in check.codes):
        journal.write(check=check.name)
    else:
        journal.unexplained()
    return journal.close(done.code)


def _shown(complaint: Complaint) -> str:
    path, line, text, _, detail = complaint
    return detail or f"{relative(path)}:{line}: {text}\n"


def _record(journal: Journal, check: str, complaint: Complaint) -> None:
    path = relative(complaint.path)
    summary = _POSITION.sub(lambda found: found[1] or "", complaint.text.partition("\n")[0])
    test = f"{check}::{path}::{' '.join(summary.split())[:300]}"
    journal.case(test, "failed", complaint.text, _shown(complaint), [f"{path}:{complaint.line}"])
