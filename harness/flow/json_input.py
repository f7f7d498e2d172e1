"""Reading the JSON that a flow is given, and checking it against the flow's schemas."""

import codecs
from dataclasses import dataclass
from itertools import islice
from typing import Any

from harness.eventlog.record import encode
from harness.flow.definition import Json
from harness.model.jsontext import decode_at
from sandbox.document import Document
from sandbox.errors import InputError

MAX_VALUE = 1 << 20  # bytes in one input, or one event
MAX_FILE = 256 << 20


@dataclass(frozen=True)
class Entry:
    """One input as it was written. `number` is its line, or its place in a list."""

    number: int | None
    written: Any

    def value(self) -> Any:
        return parse(self.written) if isinstance(self.written, bytes) else self.written


def mismatch(schema: Json, value: object) -> str | None:
    """Why a value does not fit a schema, or None if it does."""
    from jsonschema import Draft202012Validator

    problems = []
    for error in islice(Draft202012Validator(schema).iter_errors(value), 5):
        place, message = error.json_path.removeprefix("$").removeprefix("."), _short(error.message)
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems) or None


def checked(schema: Json, value: object, what: str) -> Json:
    """Validate a value and fill in its defaults. Nothing is coerced: "false" is not false."""
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object.")
    text = encode(Document.of(value, what).data)
    if len(text) > MAX_VALUE:
        raise InputError(f"{what} is larger than the limit of {MAX_VALUE >> 20} MB.")
    value = parse(text.encode())  # a caller's own parser may have let NaN through
    if problem := mismatch(schema, value):
        raise InputError(f"{what} does not fit the flow: {problem}.")
    return with_defaults(schema, value)


def with_defaults(schema: Json, value: Json) -> Json:
    fields = schema["properties"].items()
    return {
        name: value.get(name, field.get("default"))
        for name, field in fields
        if name in value or "default" in field
    }


def parse(written: bytes) -> Any:
    """Parse one JSON value, with no duplicate keys and only finite numbers."""
    try:
        text = written.decode("utf-8-sig").strip()
        value, end = decode_at(text, 0)
    except UnicodeDecodeError:
        raise InputError("The JSON is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None
    if end < len(text):
        raise InputError("The JSON is not valid (more text follows the value).")
    return value


def entries(content: bytes, name: str) -> list[Entry]:
    """Split a file into inputs: one object, a list, or one a line. A bad line fails when read."""
    if len(content) > MAX_FILE:
        raise InputError(f"{name} is larger than the limit of {MAX_FILE >> 20} MB.")
    numbered = enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1)
    lines = [Entry(number, line) for number, line in numbered if line.strip()]
    if not name.lower().endswith((".jsonl", ".ndjson")):
        try:
            whole = parse(content)
        except InputError as error:
            if not _look_like_json_lines([line.written for line in lines]):
                raise InputError(f"{name}: {error}") from None
        else:
            if not isinstance(whole, list):
                return [Entry(None, whole)]
            lines = [Entry(number, item) for number, item in enumerate(whole, 1)]
    if not lines:
        raise InputError(f"{name} holds no input.")
    return lines


def _look_like_json_lines(lines: list[bytes]) -> bool:
    """Whether these are JSON lines, and not one broken value laid out over several lines."""
    if len(lines) < 2 or lines[0].strip() in (b"[", b"{"):
        return False
    return any(line.startswith(b"{") and line.rstrip().endswith(b"}") for line in lines)


def _short(message: str) -> str:
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"
