"""The one YAML reader. It remembers the line of every value, so that errors can name it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from sandbox.errors import InputError
from sandbox.wording import advice

MAX_BYTES = 4 << 20
MAX_DEPTH = 50
MAX_VALUES = 200_000

Location = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

# YAML 1.2's plain values. Unlike 1.1, it leaves yes, no, on, off, 010 and 12:30 as text.
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = r"[-+]?(0|[1-9][0-9_]{0,30})"
_FLOAT = r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
# JSON is YAML, except that it escapes a character such as an emoji as two surrogates.
_JSON_ESCAPE = re.compile(rb"(?i)(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\.")


def _as_yaml_escape(match: re.Match[bytes]) -> bytes:
    return b"\\U%08x" % ord(json.loads(b'"%s"' % match[0])) if match[1] else match[0]


class Strict(BaseModel):
    """The base of every file's schema: an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Document:
    """Plain data, and where each part of it was written."""

    def __init__(self, data: Any, name: str) -> None:
        self.data = data
        self.name = name
        self.path: Path | None = None
        self.blank = False  # the text held nothing but comments
        self._lines: dict[Location, int] = {}
        self._spellings: dict[Location, str] = {}  # of values that were read as other than text
        self._doubts: dict[Location, str] = {}  # about unquoted text that may be a mistyped list

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        document = cls.parse(content, str(path))
        document.path = Path(path).resolve()
        return document

    @classmethod
    def parse(cls, text: str | bytes, name: str) -> Self:
        if len(text) > MAX_BYTES:
            raise InputError(f"{name}: larger than the limit of {MAX_BYTES >> 20} MB.")
        document = cls({}, name)
        if name.endswith(".json") and isinstance(text, bytes):
            text = _JSON_ESCAPE.sub(_as_yaml_escape, text)
        try:
            _Reader(document, text).read()
        except yaml.MarkedYAMLError as error:
            raise InputError(_syntax_error(error, name)) from error
        except (yaml.YAMLError, UnicodeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{name}: not text ({cause}). Save it as UTF-8.") from error
        return document

    @classmethod
    def of(cls, data: Mapping[str, Any], name: str) -> Self:
        """A mapping that came as JSON, and so has no lines."""
        level: list[Any] = [data]
        count = 0
        for _ in range(MAX_DEPTH):
            parents = [item for item in level if isinstance(item, Mapping | list | tuple)]
            count += sum(map(len, parents))
            if count > MAX_VALUES:
                raise InputError(f"{name}: holds more than {MAX_VALUES:,} values.")
            level = [v for p in parents for v in (p.values() if isinstance(p, Mapping) else p)]
        if level:
            raise InputError(f"{name}: nested more than {MAX_DEPTH} levels deep.")
        return cls(data, name)

    def where(self, *loc: str | int) -> str:
        """`file:line` of the value at `loc`, or of the nearest one that encloses it."""
        for end in range(len(loc), -1, -1):
            if line := self._lines.get(loc[:end]):
                return f"{self.name}:{line}"
        return self.name

    def as_text(self, make: Callable[[str, str], str]) -> Any:
        """The data, with each value as `make(text, where)`. So `3.10` stays as it was spelt."""

        def convert(value: Any, loc: Location) -> Any:
            if isinstance(value, dict):
                return {key: convert(item, (*loc, key)) for key, item in value.items()}
            if isinstance(value, list):
                return [convert(item, (*loc, n)) for n, item in enumerate(value)]
            text = self._spellings.get(loc) or ("" if value is None else str(value))
            return make(text, self.where(*loc))

        return convert(self.data, ())

    def error(self, loc: Sequence[str | int], message: str) -> InputError:
        return InputError(f"{self.where(*loc)}: {message}")

    def check_single(self, *loc: str | int) -> None:
        """Refuses a list's entry that looks like several. YAML would take it for one long text."""
        if doubt := self._doubts.get(loc) or self._doubts.get(loc[:-1]):
            raise self.error(
                loc,
                f"this is read as one entry, but {doubt}. Write a list as [a, b], or with `- ` "
                'before each entry. If it is one entry, put it in "plain quotes".',
            )

    def validate(self, model: type[Model], at: Sequence[str | int] = ()) -> Model:
        data = self.data
        while True:
            value = _find(data, at)
            try:
                return model.model_validate({} if value is None else value)
            except ValidationError as error:
                problems = [(_locate(data, at, p), p) for p in error.errors(include_url=False)]
            # `true` or `3.10` where text is wanted is that text, spelt as it was written.
            respell = [
                loc
                for loc, problem in problems
                if problem["type"] == "string_type"
                and loc in self._spellings
                and not isinstance(_find(data, loc), str)
            ]
            if not respell:
                raise self._invalid(model, len(at), problems)
            data = deepcopy(data)
            for loc in respell:
                _find(data, loc[:-1])[loc[-1]] = self._spellings[loc]

    def _invalid(
        self, model: type[BaseModel], skip: int, problems: list[tuple[Location, ErrorDetails]]
    ) -> InputError:
        # A union fails once per member; the member that got deepest is the one that was meant.
        enclosing = {loc[:end] for loc, _ in problems for end in range(len(loc))}
        deepest: dict[Location, ErrorDetails] = {}
        for loc, problem in problems:
            if loc not in enclosing:
                deepest.setdefault(loc, problem)
        # A misspelt key comes first, since it is often why another is missing.
        ordered = sorted(deepest.items(), key=lambda p: p[1]["type"] != "extra_forbidden")
        lines = [f"{self.where(*loc)}: {_explain(model, loc, skip, p)}" for loc, p in ordered[:10]]
        return InputError("\n".join(lines))


class _Reader:
    """Builds data from parser events, so that limits apply before anything large is made."""

    def __init__(self, document: Document, text: str | bytes) -> None:
        self.document = document
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        self.events: Iterator[Any] = yaml.parse(text, loader)
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = 0

    def read(self) -> None:
        self.document.blank = True
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                data = self.value(next(self.events), ())
                if data is None:
                    continue
                if not self.document.blank:
                    raise self.error(event, "a second document starts here; remove the `---`.")
                self.document.data, self.document.blank = data, False

    def error(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.document.name}:{_line(event)}: {message}")

    def value(self, event: Any, loc: Location) -> Any:
        self.document._lines.setdefault(loc, _line(event))
        if len(loc) > MAX_DEPTH:
            raise self.error(event, f"nested more than {MAX_DEPTH} levels deep.")
        before = self.count
        result: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(
                    event, f"*{event.anchor} names no anchor. If it is text, quote it."
                )
            result, size = self.anchors[event.anchor]
            self.count += size
        elif event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.error(event, f"tags such as {event.tag} are not read. Quote the text.")
        elif isinstance(event, yaml.ScalarEvent):
            result = self.scalar(event, loc)
        elif isinstance(event, yaml.SequenceStartEvent):
            result = [self.value(item, (*loc, n)) for n, item in enumerate(self.children())]
        else:
            result = self.mapping(loc)
        self.count += 1
        if self.count > MAX_VALUES:
            raise self.error(event, f"expands to more than {MAX_VALUES:,} values.")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = (result, self.count - before)
        return result

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def scalar(self, event: Any, loc: Location) -> Any:
        text: str = event.value
        self.count += len(text) // 100  # an alias of a long text is a bomb too
        if event.style not in ("'", '"') and (doubt := _doubt(event)):
            self.document._doubts[loc] = doubt
        if event.style or event.tag:
            return text
        if text.lower() in _CONSTANTS:
            result: Any = _CONSTANTS[text.lower()]
        elif re.fullmatch(_INTEGER, text):
            result = int(text.replace("_", ""))
        elif re.fullmatch(_FLOAT, text):
            result = float(text)
        else:
            return text
        if text:
            self.document._spellings[loc] = text
        return result

    def mapping(self, loc: Location) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "a key must be text. Quote values that start with { or [.")
            key = event.value
            if key in result:
                first = self.document._lines[(*loc, key)]
                raise self.error(event, f"duplicate key `{key}`; it is first set on line {first}.")
            self.document._lines[(*loc, key)] = _line(event)
            result[key] = self.value(next(self.events), (*loc, key))
        merged = result.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self.document.error((*loc, "<<"), "`<<` merges mappings only.")
            result = defaults | result
        return result


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _doubt(event: Any) -> str | None:
    text: str = event.value
    if event.end_mark.line > event.start_mark.line:
        return "it runs over several lines"
    if "," in text.partition("{")[0] + text.rpartition("}")[2]:
        return "it holds a comma"
    return "it starts with a curly quote" if text.startswith(("“", "‘", "„")) else None


def _syntax_error(error: yaml.MarkedYAMLError, name: str) -> str:
    unclosed = "flow" in (error.context or "") or "quoted" in (error.context or "")
    mark = error.context_mark if unclosed else error.problem_mark
    line = f":{mark.line + 1}" if mark else ""
    what = ", ".join(filter(None, (error.context, error.problem)))
    return (
        f"{name}{line}: not valid YAML ({what}). Use plain spaces, not tabs or non-breaking "
        "ones, leave out ``` fences, and quote text that "
        'holds ": " or starts with one of * [ { & ! @ ` (as in "**/*.py" or "[").'
    )


def _find(data: Any, loc: Sequence[str | int]) -> Any:
    for step in loc:
        if not _has(data, step):
            return None
        data = data[step]
    return data


def _has(data: Any, step: str | int) -> bool:
    if isinstance(data, list | tuple):
        return isinstance(step, int) and step < len(data)
    return isinstance(data, Mapping) and step in data


def _locate(data: Any, at: Sequence[str | int], problem: ErrorDetails) -> Location:
    """Pydantic's location, less the steps that name a union's member rather than a key."""
    loc, data = tuple(at), _find(data, at)
    for step in problem["loc"]:
        if _has(data, step):
            loc, data = (*loc, step), data[step]
    return (*loc, problem["loc"][-1]) if problem["type"] == "missing" else loc


def _explain(model: type[BaseModel], loc: Location, skip: int, problem: ErrorDetails) -> str:
    name = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in loc).removeprefix(".")
    kind = problem["type"]
    if kind == "extra_forbidden":
        return f"unknown key `{name}`{advice(str(loc[-1]), _keys(model, loc[skip:-1]))}"
    if kind == "missing":
        return f"`{name}` is missing."
    message = problem["msg"].removeprefix("Value error, ").removesuffix(".")
    if kind in ("model_type", "dict_type"):
        message = "should be a mapping of keys to values"
    elif kind in ("tuple_type", "list_type"):
        message = "should be a list, such as [a, b]"
    elif kind == "string_type" and isinstance(problem["input"], dict | list):
        message = 'should be text; quote it if it holds ": " or starts with [ or {'
    message = message.removeprefix("Input ")
    return f"`{name}`: {message}." if name else f"{message}."


def _keys(model: type[BaseModel], loc: Location) -> list[str]:
    def fields(annotation: Any) -> dict[str, Any]:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return {f.alias or key: f.annotation for key, f in annotation.model_fields.items()}
        return {key: f for member in get_args(annotation) for key, f in fields(member).items()}

    known = fields(model)
    for step in loc:
        known = fields(known[step]) if isinstance(step, str) and step in known else known
    return list(known)
