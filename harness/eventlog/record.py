"""What every kind of run shares: the event base class, its stored form, and the engine's events."""

import json
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from sandbox.errors import InputError, StorageError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T")


class Event:
    """Subclasses are frozen dataclasses. Their names and fields are the store's format."""

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type["Event"]]] = {}

    def __init_subclass__(cls) -> None:
        cls.kind = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        Event.kinds[cls.kind] = cls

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
class Moved(Event):
    source: str
    signal: str
    target: str
    deadline: float | None  # seconds from now


@dataclass(frozen=True)
class Dropped(Event):
    """A result arrived after its call had timed out or been cancelled."""

    call: int
    phase: str


@dataclass(frozen=True)
class Queued(Event):
    """The wait for a slot is over. It counts against neither deadline nor budget."""

    seconds: float


@dataclass(frozen=True)
class RolledBack(Event):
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


def decode(shape: type[T], text: str) -> T:
    try:
        value: T = _adapter(shape).validate_python(json.loads(text))  # type: ignore[arg-type]
    except ValueError as error:
        raise StorageError(f"A stored {shape.__name__} is damaged: {error}") from error
    return value


@cache
def _adapter(shape: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(shape)
