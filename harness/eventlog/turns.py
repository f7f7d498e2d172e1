"""A turn, and what is remembered of the turns that no prompt shows any more."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.eventlog.events import Acted, Replied
from sandbox.wording import trim

_READS = 60
_NOTES = 4000  # characters
_REMARK = 150  # characters; a shorter note is more likely "Now the tests." than a plan


@dataclass(frozen=True)
class Turn:
    """One reply and what came of it."""

    reply: Replied | None = None  # None for an outside agent's turn, or the harness's own
    results: tuple[Acted, ...] = ()
    notes: tuple[str, ...] = ()
    ending: str = ""  # of the prompt that it answered, in a stretch


@dataclass(frozen=True)
class Memory:
    """Both are latest last."""

    notes: tuple[str, ...] = ()  # the prose of the model's replies
    read: tuple[str, ...] = ()  # paths, with their line ranges

    def with_turns(self, turns: Sequence[Turn]) -> "Memory":
        if not turns:
            return self
        notes = (trim(turn.reply.prose, _NOTES // 2) for turn in turns if turn.reply)
        reads = (place for turn in turns for result in turn.results for place in _read(result))
        grown = Memory(_unique(*self.notes, *notes), _unique(*self.read, *reads)[-_READS:])
        return Memory(grown.notes_within(_NOTES), grown.read)

    def notes_within(self, limit: int) -> tuple[str, ...]:
        """The notes that fit in `limit` characters. Remarks go first, and then the oldest."""
        kept: set[str] = set()
        latest_first = self.notes[::-1]
        for note in sorted(latest_first, key=lambda note: len(note) < _REMARK):
            if len(note) <= limit:
                kept.add(note)
                limit -= len(note) + 2
        return tuple(note for note in self.notes if note in kept)


def _read(result: Acted) -> list[str]:
    args = result.action.args
    if not result.ok or result.action.tool in ("write_file", "edit_file"):
        return []
    if result.action.tool == "read_file" and (args.get("start_line") or args.get("end_line")):
        lines = f"lines {args.get('start_line') or 1} to {args.get('end_line') or 'the end'}"
        return [f"{path} ({lines})" for path in result.seen]
    return [path if view.whole else f"{path} (in part)" for path, view in result.seen.items()]


def _unique(*texts: str) -> tuple[str, ...]:
    """Each text once, where it last stood."""
    return tuple(reversed(dict.fromkeys(filter(None, reversed(texts)))))
