"""The tools that look around: `list_files` and `search`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files as resources

from pydantic import Field, TypeAdapter, ValidationError

from harness.agent.tools import paging, text
from harness.agent.tools.injected.grep import LONG
from harness.agent.tools.selection import Selection, select
from harness.agent.tools.tool import Output, ToolContext
from harness.eventlog.events import Status
from sandbox import CommandResult
from sandbox.document import Strict
from sandbox.errors import FileError, InputError, Refused
from sandbox.wording import some, trim
from sandbox.workspace.names import ancestors, folders_of

_LISTED = 300  # files. More are outlined by folder
_BEFORE, _AFTER = 60, 120  # characters of a long line, around the start of its match
_REPLY = 32 << 20  # bytes from the sandbox
_START = """\
import sys, types
for name, source in zip(("jev.encoding", "jev.grep"), sys.argv[1:]):
    module = sys.modules[name] = sys.modules["jev"] = types.ModuleType(name)
    module.__package__ = "jev"
    exec(source, vars(module))
module.main()
"""


class Listing(Strict):
    path: str = "."
    glob: str = "*"


class Search(Strict):
    pattern: str = Field(min_length=1, max_length=10_000)
    path: str = "."
    glob: str = "*"


@dataclass
class _Found:
    hits: list[tuple[bool, str, int, str]] = field(default_factory=list)  # long, path, line, text
    binary: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    more: int = 0


def list_files(context: ToolContext, args: Listing) -> Output:
    chosen = select(context.box, args.path, args.glob)
    notes = list(chosen.notes)
    if not chosen.paths:
        return Output("\n".join(["No files.", *notes, *_skipped(chosen)]))
    paths = [path for path in chosen.paths if path not in chosen.ignored]
    if not paths:
        paths = list(chosen.paths)
        notes.append("[these are ignored, scratch or generated files, and not in the patch]")
    elif ignored := [path for path in chosen.paths if path in chosen.ignored]:
        names = some(list(_tops(ignored, chosen.folder, paths)), 5)
        notes.append(f"[not listed, as ignored, scratch or generated: {names}]")
    listing, limit = "\n".join(paths), context.budget.output
    if len(listing) > limit or (len(paths) > _LISTED and args.glob == "*"):
        tops = _tops(paths, chosen.folder).items()
        outline = "\n".join(f"{top} ({n} files)" if top[-1] == "/" else top for top, n in tops)
        if 1 < len(tops) < len(paths) and len(outline) <= limit - paging.NOTE:
            how = paging.how_to_read(context, listing)
            listing = f"{outline}\n[{len(paths)} files, by folder. For every name: {how}]"
        else:
            listing = paging.cut(context, listing, ending=False)
    return Output("\n".join([listing, *notes]))


def search(context: ToolContext, args: Search) -> Output:
    if "\n" in args.pattern or "\0" in args.pattern:
        raise InputError("Each line is matched alone, so a pattern may hold no line end or NUL.")
    chosen = select(context.box, args.path, args.glob)
    if not chosen.paths:
        nothing = "No file was searched: none matches that path and glob."
        return Output("\n".join([nothing, *_skipped(chosen)]))
    result = context.box.run_trusted(
        ["python3", "-ISXutf8", "-c", _START, _source("encoding.py"), _source("grep.py")],
        stdin=json.dumps([args.pattern, chosen.paths]).encode(),
        timeout=context.state.deadline or 0,
        max_output=_REPLY,
    )
    found = _read(context, result.stdout, chosen)
    hits = _listed(found, context.budget.output)
    notes = [*chosen.notes, *_remarks(found, context.budget.output < len(hits)), *_skipped(chosen)]
    status = Status.OK
    if result.exit_code or result.timed_out:
        status = Status.TIMED_OUT if result.timed_out else Status.FAILED
        notes.insert(0, f"[the search {'stopped early' if hits else 'failed'}: {_cause(result)}]")
    elif not hits:
        hits = "No matches."
        notes += ["[each line is matched alone, without its end]"] * (r"\n" in args.pattern)
    shown = paging.cut(context, hits, context.budget.output - len("\n".join(notes)), ending=False)
    if notes:
        shown = "\n".join(filter(None, [shown.removesuffix("\n"), *notes]))
    return Output(shown, status)


@cache
def _source(name: str) -> str:
    return (resources("harness.agent.tools.injected") / name).read_text("utf-8")


@cache
def _row() -> TypeAdapter[tuple[str, int] | tuple[str, int, int, str, int, int, int]]:
    return TypeAdapter(tuple[str, int] | tuple[str, int, int, str, int, int, int])


def _read(context: ToolContext, reply: str, chosen: Selection) -> _Found:
    """Nothing from the sandbox is trusted, and a killed search leaves half a row."""
    found, learnt = _Found(), set[str]()
    for row in reply.split("\n"):
        with suppress(ValidationError, IndexError):
            match _row().validate_json(row):
                case "hit", file, line, part, start, at, length:
                    path = chosen.paths[file]
                    if path in chosen.ignored and path not in learnt:
                        learnt.add(path)
                        _learn_keys(context, path)
                    if length > LONG:
                        part = _shortened(context, part, start, at, length)
                    found.hits.append((length > LONG, path, line, part))
                case "binary", file:
                    found.binary.append(chosen.paths[file])
                case "unreadable", file:
                    found.unreadable.append(chosen.paths[file])
                case "more", count:
                    found.more = count
    return found


def _learn_keys(context: ToolContext, path: str) -> None:
    """An ignored file is in no baseline or patch, so the redactor has not met its keys."""
    with suppress(FileError, Refused):
        context.redactor.learn(text.readable(context.box.read_file(path).data))


def _shortened(context: ToolContext, part: str, start: int, match: int, length: int) -> str:
    first, last = max(start, match - _BEFORE), min(length, match + _AFTER)
    shown = context.redactor.excerpt(part, first - start, last - start)
    return f"[columns {first + 1} to {last} of {length}] {shown}"


def _listed(found: _Found, limit: int) -> str:
    """By path. If they do not all fit, the files that take the most room go last."""
    rows = [(long, path, f"{path}:{n}:{shown}\n") for long, path, n, shown in sorted(found.hits)]
    sizes = Counter[str]()
    for _, path, row in rows:
        sizes[path] += len(row)
    if sizes.total() > limit:
        share = limit // len(sizes)
        rows.sort(key=lambda row: (row[0], max(share, sizes[row[1]])))
    return "".join(row for *_, row in rows)


def _remarks(found: _Found, is_cut: bool) -> Iterator[str]:
    if is_cut or found.more:
        counts = Counter(path for _, path, *_ in found.hits)
        most = ", ".join(f"{path} ({n})" for path, n in counts.most_common(3))
        yield f"[{len(found.hits)} lines in {len(counts)} files; most in {most}]"
    if found.more:
        yield f"[{found.more} more lines match, and were not kept. Narrow the path or the pattern]"
    if long := sum(is_long for is_long, *_ in found.hits):
        yield (
            f"[long lines ({long}) come last, cut around their first match. "
            "read_file with start_line and column shows more]"
        )
    if found.binary:
        yield f"[binary files that match: {some(found.binary, 5)}]"
    if found.unreadable:
        yield f"[could not be read: {some(found.unreadable, 5)}]"


def _skipped(chosen: Selection) -> list[str]:
    names = some([f"{folder}/" for folder in chosen.skipped], 5)
    return [f"[not looked in, unless given as the path: {names}]"] if names else []


def _cause(result: CommandResult) -> str:
    if result.timed_out:
        return f"it timed out after {result.seconds:.0f} s. Narrow the path or the pattern"
    if "exceeded PCRE" in result.stderr or "exhausted PCRE" in result.stderr:
        return "the pattern backtracks too much. Simplify it, or leave out minified files by glob"
    return result.limit or trim(result.stderr.strip(), 500) or f"exit code {result.exit_code}"


def _tops(paths: Sequence[str], folder: str, others: Sequence[str] = ()) -> Counter[str]:
    """The paths, counted by their outermost folder below `folder` that holds none of `others`."""
    shared = {"", folder, *folders_of([folder, *others])}

    def top(path: str) -> str:
        apart = [each for each in ancestors(path) if each not in shared]
        return f"{apart[-1]}/" if apart else path

    return Counter(map(top, paths))
