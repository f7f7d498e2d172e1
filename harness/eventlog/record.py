"""The registry of event kinds, their stored form, and the events that every kind of run has."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from harness.eventlog.migrations import MIGRATIONS
from sandbox.errors import InputError, StorageError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


class Event:
    """A subclass is a frozen dataclass. Its `kind` and fields are the stored format, not its name.

    A new field needs a default. Any other change needs a step in `migrations.py`.
    """

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Event"]]] = {}

    def __init_subclass__(cls, kind: str) -> None:
        if Event.kinds.setdefault(kind, cls) is not cls:
            raise TypeError(f"Two events are of kind {kind}.")
        cls.kind = kind

    @property
    def key(self) -> str | None:
        """A name by which the store can find this event again."""
        return None


@dataclass(frozen=True)
class Record:
    run_id: str
    trace_id: str
    seq: int  # from 1, without gaps
    at: float
    event: Event

    def as_json(self) -> dict[str, Any]:
        head = {"run_id": self.run_id, "trace_id": self.trace_id, "seq": self.seq, "at": self.at}
        return {**head, "kind": self.event.kind, "data": json.loads(encode(self.event))}


@dataclass(frozen=True)
class Moved(Event, kind="moved"):
    source: str
    signal: str
    target: str
    deadline: float | None  # seconds from now


@dataclass(frozen=True)
class Dropped(Event, kind="dropped"):
    """A result arrived after its call had timed out or been cancelled."""

    call: int
    phase: str


@dataclass(frozen=True)
class Queued(Event, kind="queued"):
    """The wait for a slot is over. It counts against neither deadline nor budget."""

    seconds: float


@dataclass(frozen=True)
class RolledBack(Event, kind="rolled_back"):
    to: int


def encode(value: object) -> str:
    """ASCII JSON, which also carries file names that are not UTF-8."""
    return json.dumps(value, default=vars, separators=(",", ":"))


def check_unicode(what: str, value: object, *, paths: bool = False) -> None:
    """Refuse half of a surrogate pair. In the host's `paths`, some stand for bytes and may stay."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    try:
        text.encode(errors="surrogateescape" if paths else "strict")
    except UnicodeEncodeError as error:
        half = ascii(text[error.start])
        raise InputError(f"{what} is not valid Unicode: {half} is half a surrogate pair.") from None


def decode_event(kind: str, text: str) -> Event:
    """Read an event that this release or an earlier one stored."""
    if kind not in Event.kinds:
        raise StorageError(f"This jevbox cannot read a stored event of kind {kind}. Upgrade it.")
    return decode(Event.kinds[kind], text, MIGRATIONS.get(kind))


def decode(shape: type[T], text: str, migrate: Callable[[Any], None] | None = None) -> T:
    try:
        data = json.loads(text)
        if migrate:
            migrate(data)
        value: T = _adapter(shape).validate_python(data)  # type: ignore[arg-type]
    except (ValueError, LookupError, TypeError) as error:
        raise StorageError(f"A stored {shape.__name__} is damaged: {error}") from error
    return value


@cache
def _adapter(shape: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)
