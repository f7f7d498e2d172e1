"""The tools that read and write files. Each write expects the hash that the model last saw."""

import posixpath
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase

from pydantic import Field

from harness.agent.tools import text
from harness.agent.tools.tool import Output, ToolContext
from harness.eventlog.events import Status, View
from sandbox.document import Strict
from sandbox.errors import FileError
from sandbox.policy.paths import relative
from sandbox.secrets import Redactor
from sandbox.workspace import File

_LISTED = 300


class Path(Strict):
    path: str


class Read(Path):
    start_line: int = Field(1, ge=1)
    end_line: int | None = Field(None, ge=1)


class Write(Path):
    content: str


class Edit(Path):
    old: str = Field(min_length=1)
    new: str
    replace_all: bool = False


class Listing(Strict):
    path: str = "."
    glob: str = "*"


def read_file(context: ToolContext, args: Read) -> Output:
    return _show(context, context.box.read_file(args.path), args.start_line, args.end_line)


def write_file(context: ToolContext, args: Write) -> Output:
    current = _existing(context, args.path)
    data = text.rewritten(current.data if current else b"", args.content)
    if current and current.data == data:
        return Output(f"{current.path} already had this content.", seen=_view(current, True))
    if current and (conflict := _conflict(context, current, whole=True)):
        return conflict
    file = context.box.write_file(args.path, data, expected=current.sha256 if current else None)
    return Output(f"Wrote {file.path}.", seen=_view(file, True))


def edit_file(context: ToolContext, args: Edit) -> Output:
    _check_write(context, args.path)
    current = context.box.read_file(args.path)
    data = text.edited(current.data, args.old, args.new, args.replace_all)
    file = context.box.write_file(args.path, data, expected=current.sha256)
    knew_all = context.state.seen.get(file.path) == View(current.sha256, True)
    return Output(f"Edited {file.path}.", seen=_view(file, knew_all))


def delete_file(context: ToolContext, args: Path) -> Output:
    if not (current := _existing(context, args.path)):
        raise FileError(f"There is no file {args.path}.")
    if conflict := _conflict(context, current, whole=False):
        return conflict
    context.box.delete_file(args.path, expected=current.sha256)
    return Output(f"Deleted {current.path}.")


def list_files(context: ToolContext, args: Listing) -> Output:
    if (folder := relative(args.path)) is None:
        raise FileError(f"{args.path} is outside the workspace.")
    prefix = f"{folder}/" if folder else ""
    paths = [p for p in context.box.list_files() if p.startswith(prefix) or p == folder]
    if args.glob != "*":
        paths = list(filter(_matcher(args.glob, prefix), paths))
    return Output(outline(paths, prefix, context.budget.output) or "No files.")


def outline(paths: list[str], prefix: str, limit: int) -> str:
    """The paths, or if they are too many, the top folders under `prefix` with their counts."""
    if len(paths) <= _LISTED and len(listing := "\n".join(paths)) <= limit:
        return listing
    tops = Counter("".join(path[len(prefix) :].partition("/")[:2]) for path in paths)
    rows = (
        f"{prefix}{top} ({n} files)" if top[-1:] == "/" else prefix + top for top, n in tops.items()
    )
    listing = "\n".join(rows)
    return listing if len(listing) <= limit else listing[:limit].rpartition("\n")[0] + "\n[...]"


def is_faithful(shown: str, redactor: Redactor) -> bool:
    """Whether typing this text back would give the file's own bytes."""
    return "\ufffd" not in shown and "\0" not in shown and redactor.scrub(shown) == shown


def _matcher(glob: str, prefix: str) -> Callable[[str], bool]:
    glob = glob.removeprefix("**/").replace("/**/", "/*")
    return lambda path: any(
        fnmatchcase(name, glob) for name in (path, path[len(prefix) :], posixpath.basename(path))
    )


def _existing(context: ToolContext, path: str) -> File | None:
    _check_write(context, path)
    return context.box.read_file(path) if context.box.sha256(path) else None


def _check_write(context: ToolContext, path: str) -> None:
    """The sandbox checks too, but a refusal says more than the conflict that would come first."""
    tracked = context.box.baseline.tracked(relative(path) or "")
    context.box.policy.check_write(path, tracked=tracked).enforce()


def _view(file: File, whole: bool) -> dict[str, View]:
    return {file.path: View(file.sha256, whole)}


def _conflict(context: ToolContext, current: File, whole: bool) -> Output | None:
    view = context.state.seen.get(current.path)
    if view is None:
        why = "exists, and you have not seen it"
    elif view.sha256 != current.sha256:
        why = "has changed since you saw it"
    elif whole and not view.whole:
        why = "was not shown to you whole, so replacing it would lose the rest. Use edit_file"
    else:
        return None
    now = _show(context, current)
    message = f"Nothing was written: {current.path} {why}. It now holds:\n{now.text}"
    return replace(now, text=message, status=Status.CONFLICT)


def _show(context: ToolContext, file: File, start: int = 1, end: int | None = None) -> Output:
    if b"\0" in file.data[:8000]:
        return Output(f"[a binary file of {len(file.data)} bytes]", seen=_view(file, False))
    content = text.readable(file.data)
    context.redactor.learn(content)  # an ignored file is in no baseline or patch
    if start == 1 and end is None and len(content) <= context.budget.file:
        whole = is_faithful(content, context.redactor)
        return Output(content or "[an empty file]", seen=_view(file, whole))
    lines = content.removesuffix("\n").split("\n")
    if start > min(len(lines), end or start):
        raise FileError(f"{file.path} has lines 1 to {len(lines)}; the range asked for is empty.")
    part = "\n".join(lines[start - 1 : end])
    if len(part) > context.budget.file:
        part = (
            part[: context.budget.file].rpartition("\n")[0] or part[: context.budget.file] + "[...]"
        )
    head = f"[lines {start} to {start + part.count(chr(10))} of {len(lines)}]"
    whole = part == content.removesuffix("\n") and is_faithful(part, context.redactor)
    whole = whole or context.state.seen.get(file.path) == View(file.sha256, True)
    return Output(f"{head}\n{part}", seen=_view(file, whole))
