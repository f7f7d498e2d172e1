"""Cutting a long result, and keeping all of it, redacted, for `read_event_log` to page through."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.agent.tools import terminal
from harness.agent.tools.tool import ToolContext
from sandbox.errors import InputError
from sandbox.wording import trim

KEPT = 1_000_000  # characters of one result
KEPT_IN_ALL = 32 << 20  # bytes for one run. The oldest results go first
NOTE = 160  # characters set aside for saying what was cut


def cut(context: ToolContext, text: str, limit: int | None = None, ending: bool = True) -> str:
    """The text if it fits. Else its start, how to read on, and its `ending`, where errors are."""
    limit = max(context.budget.output if limit is None else limit, 2 * NOTE)
    if len(text) <= limit:
        return text
    text = _redacted(context, text)  # first, since half a secret is not recognised
    if len(text) <= limit:
        return text
    if context.state.task.one_action:  # nobody is there to read on
        return trim(text, limit)
    room = limit - NOTE
    head = _line_end(text, 0, room // 3 if ending else room)
    tail = len(text) - (room - head) if ending else len(text)
    tail = text.find("\n", tail - 1, tail + room // 4) + 1 or tail
    lines = text.count("\n", head, tail)
    amount = f"{tail - head} characters" + (f" in {lines} lines" if lines > 1 else "")
    note = f"[... {amount} left out. To read them: {_call(_keep(context, text), head)}]"
    return "\n".join(filter(None, [text[:head].removesuffix("\n"), note, text[tail:]]))


def printed(context: ToolContext, streams: Sequence[str], limit: int | None = None) -> str:
    """What a command printed, as a terminal would have left it, and cut to fit."""
    screens = [terminal.render(stream) for stream in streams if stream]
    text = cut(context, "\n".join(screen.text.removesuffix("\n") for screen in screens), limit)
    overdrawn = sum(screen.overdrawn for screen in screens)
    if not overdrawn or context.state.task.one_action:
        return text
    how = how_to_read(context, "\n".join(screen.frames for screen in screens))
    return f"{text}\n[lines that were drawn over are left out. To read them: {how}]"


def how_to_read(context: ToolContext, text: str) -> str:
    """Keep a text that is not shown, and spell the call that reads it."""
    return _call(_keep(context, _redacted(context, text)), 0)


def kept(context: ToolContext, name: str) -> str:
    if re.fullmatch(r"0x[0-9a-f]{8}", name):
        with suppress(OSError):
            return (_folder(context) / name).read_bytes().decode(errors="replace")
    raise InputError(
        f"No output {name[:100]} is kept. Use the name in the note of a cut result. "
        f"A run keeps the latest {KEPT_IN_ALL >> 20} MiB of them."
    )


def page(text: str, name: str, offset: int, limit: int) -> str:
    if offset >= len(text):
        raise InputError(f"Output {name} has only {len(text)} characters.")
    end = _line_end(text, offset, max(limit - NOTE, NOTE))
    after = f"Next: {_call(name, end)}" if end < len(text) else "That is the end"
    shown = text[offset:end].removesuffix("\n")
    return f"{shown}\n[characters {offset} to {end} of {len(text)}. {after}]"


def _line_end(text: str, start: int, room: int) -> int:
    """Where to stop: after a whole line, unless that wastes half of the room."""
    if start + room >= len(text):
        return len(text)
    return text.rfind("\n", start + room // 2, start + room) + 1 or start + room


def _redacted(context: ToolContext, text: str) -> str:
    if len(text) <= KEPT:
        return context.redactor.scrub(text)
    half = (KEPT - NOTE) // 2
    gap = f"\n[... {len(text) - 2 * half} characters are lost: a result keeps {KEPT} at most]\n"
    excerpt = context.redactor.excerpt
    return excerpt(text, 0, half) + gap + excerpt(text, len(text) - half, len(text))


def _call(name: str | None, offset: int) -> str:
    if name is None:
        return "not possible, as they could not be stored"
    return f'read_event_log(output="{name}"' + (f", offset={offset})" if offset else ")")


def _keep(context: ToolContext, text: str) -> str | None:
    """The name looks like an address, which the check for repeated actions takes as incidental."""
    data, folder = text.encode(errors="replace"), _folder(context)
    name = f"0x{hashlib.sha256(data).hexdigest()[:8]}"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        room = KEPT_IN_ALL - len(data)
        for older in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime_ns):
            if (room := room - older.stat().st_size) < 0:
                older.unlink()
        (folder / "draft").write_bytes(data)
        (folder / "draft").replace(folder / name)
    except OSError:  # the action has happened, and its result must still be logged
        return None
    return name


def _folder(context: ToolContext) -> Path:
    return context.tester.log.folder / "outputs"
