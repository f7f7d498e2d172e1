"""Read JSON from a model's reply, which may wrap it in prose or fences."""

import json
import math
import re
from collections import Counter
from typing import Any

from harness.model.errors import Malformed
from harness.model.thoughts import without_thoughts

_OBJECT = re.compile(r'(?:\[\s*)?\{\s*["}]')
_FENCED = re.compile(r"\A```\w*\s|```\Z")
_MAX_ENCODINGS = 3
_ONE_OBJECT = "the arguments must be one JSON object"


def json_in(text: str) -> Any:
    """The one JSON value in `text`: bare, fenced or amid prose. Raises ValueError with a reason."""
    text = _FENCED.sub("", without_thoughts(text).strip()).strip()
    values = []
    position = 0
    while found := _OBJECT.search(text, position):
        value, position = decode_at(text, found.start())
        values.append(value)
    if not values:
        value, position = decode_at(text, 0)
        if position < len(text):
            raise Malformed("the reply is not JSON; send one JSON value and nothing else")
        return value
    if any(value != values[0] for value in values):
        raise Malformed("the reply holds several different JSON values; send exactly one")
    return values[0]


def arguments_in(value: Any) -> dict[str, Any]:
    """A tool call's arguments: an object, or JSON text for one.

    Some servers encode that text again, and some send nothing for a tool that takes no arguments.
    """
    for _ in range(_MAX_ENCODINGS):
        if isinstance(value, str):
            text = value.strip() or "{}"
            value, end = decode_at(text, 0)
            if end < len(text):
                raise Malformed(_ONE_OBJECT)
    if not isinstance(value, dict | None):
        raise Malformed(_ONE_OBJECT)
    return value or {}


def decode_at(text: str, start: int) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends. Strings may hold real line breaks."""
    decoder = json.JSONDecoder(
        strict=False, object_pairs_hook=without_repeats, parse_float=_finite, parse_constant=_finite
    )
    try:
        value, end = decoder.raw_decode(text, start)
        json.dumps(value, ensure_ascii=False).encode()  # refuses half a surrogate pair
    except (ValueError, RecursionError) as error:
        raise Malformed(f"the JSON is not valid ({str(error)[:120]})") from None
    return value, end


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key, where `json` would keep the last."""
    if len(mapping := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"duplicate key `{ascii(key)[1:-1]}`")  # it may hold half a character
    return mapping


def _finite(text: str) -> float:
    # NaN would pass any range check.
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
