"""The tools that read and write files. Each write expects the hash that the model last saw."""

import json
from dataclasses import replace

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from harness.agent.tools import text
from harness.agent.tools.tool import Output, ToolContext
from harness.eventlog.events import Status, View
from harness.model.errors import Malformed
from sandbox.document import Strict
from sandbox.errors import FileError
from sandbox.policy.paths import relative
from sandbox.secrets import Redactor
from sandbox.workspace import File

_UNTYPED = {"\ufffd": "bytes that are not text", "\0": "NUL bytes", "\r": "a CR without an LF"}


class Path(Strict):
    path: str


class Read(Path):
    start_line: int = Field(1, ge=1)
    end_line: int | None = Field(None, ge=1)
    column: int | None = Field(None, ge=1)


class Write(Path):
    content: str
    # Set by the text protocol for a block that it could not compare with the file.
    block: SkipJsonSchema[bool] = False


class Edit(Path):
    old: str = Field(min_length=1)
    new: str
    replace_all: bool = False


def read_file(context: ToolContext, args: Read) -> Output:
    file = context.box.read_file(args.path)
    return _show(context, file, args.start_line, args.end_line, args.column or 1)


def write_file(context: ToolContext, args: Write) -> Output:
    current = _existing(context, args.path)
    data = text.rewritten(current.data if current else b"", args.content)
    if current and current.data == data:
        kept = " Its line ends are kept: change those with a command." * (b"\r" in data)
        return Output(f"{current.path} already had this content.{kept}", seen=_view(current, True))
    if current and (conflict := _conflict(context, current, whole=True)):
        return conflict
    if current and args.block:
        data = text.rewritten(current.data, _revised(current, args.content))
    file = context.box.write_file(args.path, data, expected=current.sha256 if current else None)
    return Output(f"Wrote {file.path}.", seen=_view(file, True))


def edit_file(context: ToolContext, args: Edit) -> Output:
    _check_write(context, args.path)
    current = context.box.read_file(args.path)
    context.redactor.learn(text.readable(current.data))  # a miss shows the nearest lines
    edit = text.edited(current.data, args.old, args.new, args.replace_all)
    file = context.box.write_file(args.path, edit.data, expected=current.sha256)
    knew_all = context.state.seen.get(file.path) == View(current.sha256, True)
    told = f"Edited {file.path}: {edit.where}."
    if edit.data == current.data:
        told = f"{file.path} did not change: `old` and `new` are the same, apart from line ends."
    return Output(told, seen=_view(file, knew_all))


def delete_file(context: ToolContext, args: Path) -> Output:
    if not (current := _existing(context, args.path)):
        raise FileError(f"There is no file {args.path}.")
    if conflict := _conflict(context, current, whole=False):
        return conflict
    context.box.delete_file(args.path, expected=current.sha256)
    return Output(f"Deleted {current.path}.")


def is_faithful(shown: str, redactor: Redactor) -> bool:
    """Whether typing this text back would give the file's own bytes."""
    return not any(each in shown for each in _UNTYPED) and redactor.scrub(shown) == shown


def _revised(current: File, block: str) -> str:
    """The file's new text, from a block that may be only a part of it, or an edit."""
    from harness.model.text import versions  # slow to load, and seldom needed

    offered = [versions.Version(block, lead="", named=True)]
    try:
        return versions.resolve(current.path, text.readable(current.data), offered)
    except Malformed as problem:
        raise FileError(str(problem)) from None
    except RecursionError:
        raise FileError("Your code is nested too deeply to be compared with the file.") from None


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
        content = text.readable(current.data)
        if odd := next((name for each, name in _UNTYPED.items() if each in content), None):
            why = f"holds {odd}, which replacing it would lose. Use edit_file"
    else:
        return None
    now = _show(context, current)
    message = f"Nothing was written: {current.path} {why}. It now holds:\n{now.text}"
    return replace(now, text=message, status=Status.CONFLICT)


def _show(
    context: ToolContext, file: File, start: int = 1, end: int | None = None, column: int = 1
) -> Output:
    if text.is_binary(file.data):
        return Output(f"[a binary file of {len(file.data)} bytes]", seen=_view(file, False))
    content, remark = text.readable(file.data), text.remark(file.data)
    context.redactor.learn(content)  # an ignored file is in no baseline or patch
    if (start, end, column) == (1, None, 1) and len(content) <= context.budget.file:
        shown = (f"[{remark}]\n" if remark else "") + (content or "[an empty file]")
        return Output(shown, seen=_view(file, is_faithful(content, context.redactor)))
    lines = content.removesuffix("\n").split("\n")
    if start > min(len(lines), end or start):
        raise FileError(f"{file.path} has lines 1 to {len(lines)}; the range asked for is empty.")
    if column > max(1, width := len(lines[start - 1])):
        raise FileError(f"Line {start} of {file.path} has only {width} characters.")
    asked = "\n".join(lines[start - 1 : end])
    stop = min(len(asked), column - 1 + context.budget.file)
    if width < stop < len(asked):
        stop = asked.rfind("\n", 0, stop + 1)
    last = start + asked.count("\n", 0, stop)
    head = f"lines {start} to {last} of {len(lines)}"
    if stop < width:
        head = f"line {start} of {len(lines)}, columns {column} to {stop} of {width}"
    elif column > 1:
        head += f", from column {column}"
    shown = f"[{'; '.join(filter(None, [head, remark]))}]\n"
    shown += context.redactor.excerpt(asked, column - 1, stop)
    if stop < len(asked):
        rest = (
            f"start_line={start}, column={stop + 1}" if stop < width else f"start_line={last + 1}"
        )
        rest += f", end_line={end}" if end else ""
        path = json.dumps(file.path, ensure_ascii=False)
        shown += f"\n[cut here. Next: read_file(path={path}, {rest})]"
    whole = asked[column - 1 : stop] == content.removesuffix("\n")
    whole = whole and is_faithful(content, context.redactor)
    whole = whole or context.state.seen.get(file.path) == View(file.sha256, True)
    return Output(shown, seen=_view(file, whole))
