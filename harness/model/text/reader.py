"""Decide what each piece of a reply is for. A guess that could lose work is never made."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, islice

from harness.model.errors import Malformed
from harness.model.jsontext import decode_at
from harness.model.reply import ParsedCall, ToolSpec
from harness.model.text import dialects, edits, endings, markers, versions
from harness.model.text.calls import AS_JSON, is_placeholder, json_calls, line_call, simple_call
from harness.model.text.dialects import Calls
from harness.model.text.filenames import Name, language, name_of
from harness.model.text.markers import HOW_TO_EDIT
from harness.model.text.pieces import Block, Piece, plain, split

_SHELLS = ("bash", "sh", "shell", "zsh", "console", "terminal", "shell-session", "run_command")
_OUTPUTS = ("output", "log", "stdout", "traceback", "pycon")
_THOUGHTS = ("think", "thinking", "thought", "thoughts", "reasoning", "scratchpad")
_CALLS = ("tool_call", "tool_calls", "tool_code", "tool_use", "tool", "function_call")
_WRITES = ("write_file", "edit_file")
_DATA_FILES = (".json", ".jsonl")
_COMMAND = re.compile(
    r"(?:\$ |(?:pytest|python3?|pip3?|uv|git|ls|cat|cd|grep|find|sed|rm|mkdir|echo|make|npm|npx"
    r"|node|cargo|go|bash|sh|tox)(?: +[-\w./'\"]|$)|cat ?[<>]|(?:tee|printf) )"
)
_OUTPUT_LEAD = re.compile(r"\b(?:output|outputs|prints?|should see)\W{0,4}\Z", re.I)
_MAX_BLOCKS, _MAX_EDITS = 64, 256

_NAME_IT = "open the block with ```<language> path=<path> and put the whole file in it"
_CUT_OFF = (
    "Your reply was cut off by the token limit, so nothing was done. Send less: only the "
    f"function that changes, or {HOW_TO_EDIT}."
)


def read_text(
    text: str,
    tools: Mapping[str, ToolSpec],
    files: Collection[str],
    focus: Mapping[str, str],
    *,
    cut_off: bool,
) -> list[ParsedCall]:
    """The calls in `text`, in order and at least one. Raises Malformed with the reason."""
    shown = {path: plain(old) for path, old in focus.items()}
    pieces = split(text, tools, cut_off=cut_off)
    if cut_off and pieces and _may_be_truncated(pieces[-1]):
        pieces.pop()
    blocks = [piece for piece in pieces if isinstance(piece, Block)]
    if len(set(blocks)) > _MAX_BLOCKS:
        raise Malformed(f"Your reply holds over {_MAX_BLOCKS} blocks. Send a few at a time.")
    reader = _Reader(tools, files, shown, cut_off, edits.Editor(files, dict(shown)))
    followers = iter(endings.followers(blocks, cut_off))
    try:
        for piece in pieces:
            reader.take(piece, next(followers) if isinstance(piece, Block) else None)
        return reader.calls()
    except RecursionError:
        raise Malformed("Your code is nested too deeply to be compared with the file.") from None


@dataclass
class _Reader:
    tools: Mapping[str, ToolSpec]
    files: Collection[str]
    focus: Mapping[str, str]
    cut_off: bool
    editor: edits.Editor
    actions: list[ParsedCall | str] = field(default_factory=list)  # a path stands for its versions
    offered: dict[str, list[versions.Version]] = field(default_factory=dict)
    seen: set[Block] = field(default_factory=set)
    editing: str | None = None
    unplaced: bool = False  # some code could not be put in any file
    skip_reason: str | None = None  # why a block was skipped; sent only if no action is left

    def take(self, piece: Piece, rest: Block | None) -> None:
        """Take the next piece. `rest` is a later block that could be the rest of this one."""
        if isinstance(piece, Calls):
            self._add(piece.calls)
        elif isinstance(piece, Block):
            if piece not in self.seen and language(piece) not in _THOUGHTS:
                self._take_block(piece, name_of(piece, self.files), rest)
        elif call := line_call(piece, self.tools):
            endings.refuse_cut_command(call.args.get("command", ""), None)
            self._add([call])
        elif markers.is_marker(piece):
            raise Malformed(f"The edit at {piece[:40]!r} cannot be read. To edit, {HOW_TO_EDIT}.")

    def _add(self, calls: Sequence[ParsedCall]) -> None:
        self.actions += calls
        for call in calls:
            if call.tool in _WRITES:
                self.editor.texts.pop(str(call.args.get("path")), None)

    def calls(self) -> list[ParsedCall]:
        made = (self._write(one) if isinstance(one, str) else one for one in self.actions)
        calls = [call for call, _ in groupby(filter(None, made))]
        if self.cut_off:  # it may all be reasoning, and only a change to a file can be reviewed
            calls = [call for call in calls if call.tool in _WRITES]
        used = {call.tool for call in calls}
        if "give_up" in used and used & {"finish", "complete_step"}:
            raise Malformed("Your reply both finishes and gives up. Send only the one you mean.")
        if not calls and self.cut_off:
            raise Malformed(_CUT_OFF)
        claims_a_lost_change = self.unplaced and used <= {"finish", "complete_step"}
        if self.skip_reason and (not calls or claims_a_lost_change):
            raise Malformed(self.skip_reason)
        if not calls:
            raise Malformed(
                f"Your reply holds no action. Call a tool; or, to change a file, {_NAME_IT}."
            )
        return calls

    def _take_block(self, block: Block, name: Name, rest: Block | None) -> None:
        kind, path = language(block), name.path or ""
        if not block.closed:
            self._take_unclosed(block, path)
        elif is_placeholder(block.body) or is_placeholder(path):
            self.skip_reason = f"Replace each <placeholder>. To change a file, {_NAME_IT}."
        elif self._take_call(block, name):
            pass
        elif kind in _SHELLS and not self._is_script(block, name):
            self._take_command(block, rest)
        elif self._take_edits(block, name, rest):
            pass
        elif not name.labelled and kind not in _SHELLS and _looks_like_command(block.body):
            if not kind and not path:
                self._take_command(block, rest)
            else:
                self.skip_reason = (
                    f"To run a command, open its block with ```bash. For a file, {_NAME_IT}."
                )
        elif path or (kind not in _OUTPUTS and block.body.strip()):
            self.seen.add(block)
            self._take_code(block, name, rest)

    def _take_unclosed(self, block: Block, path: str) -> None:
        """Handle an unclosed block. What a model finished before the token limit still counts."""
        if not self.cut_off:
            if path or not self.actions or not block.fence:
                raise Malformed("A block was never closed, so nothing was done. End it with ```.")
        elif path and path not in self.offered:
            raise Malformed(_CUT_OFF)

    def _is_script(self, block: Block, name: Name) -> bool:
        """Whether a shell block is a file to write. `bash run.sh` alone could mean either."""
        path = name.path or ""
        shebang = block.body.startswith("#!")
        no_extension = bool(path) and "." not in path.rpartition("/")[2]
        named_as_script = path.endswith(endings.SCRIPTS) or (shebang and no_extension)
        if named_as_script and (name.labelled or shebang):
            return True
        named_on_fence = name.labelled and "=" in block.info
        if not (named_as_script or named_on_fence or (shebang and self._matches(block.body, name))):
            return False
        raise Malformed(
            "It is not clear whether that shell block is a command or a file. Open a command with "
            "just ```bash, and a script with ```bash path=<name>.sh."
        )

    def _take_command(self, block: Block, rest: Block | None) -> None:
        command = block.body.strip()
        if call := line_call(command, self.tools):
            self._add([call])
            return
        if command.startswith("$ "):  # a transcript: the other lines are imagined output
            lines = command.replace("\\\n", "").split("\n")
            command = "\n".join(line[2:] for line in lines if line.startswith("$ "))
        elif _OUTPUT_LEAD.search(block.lead[-40:]) and not _looks_like_command(command):
            return
        if command:
            endings.refuse_cut_command(command, rest)
            self.actions.append(ParsedCall("run_command", {"command": command}))

    def _take_edits(self, block: Block, name: Name, rest: Block | None) -> bool:
        path = name.path or ""
        if path.endswith(markers.PATCH_FILES):
            return False
        if markers.SEARCH.search(block.body):
            read = self.editor.search_replace
        elif language(block) in ("diff", "patch", "udiff") or edits.DIFF.match(block.body):
            endings.refuse_cut_diff(None if self.cut_off else rest)
            read = self.editor.unified_diff
        else:
            return False
        self.seen.add(block)
        mentioned = [one for one in name.mentioned if one in self.files]
        if name.path or block.lead:  # otherwise it continues the edit before it
            self.editing = name.path or (mentioned[0] if len(mentioned) == 1 else None)
        self.actions += islice(read(block.body, self.editing), _MAX_EDITS)
        return True

    def _take_call(self, block: Block, name: Name) -> bool:
        kind, body, path = language(block), block.body.strip(), name.path or ""
        if path.endswith(_DATA_FILES):
            return False
        calls = self._calls_in(kind, body, path)
        if kind in _CALLS and not calls:
            raise Malformed(f"Your {kind} block cannot be read. Send the call {AS_JSON}.")
        if calls and name.labelled:
            raise Malformed(
                f"It is not clear whether your block is a call or the text of {path}. Send a call "
                f"with no fence around it, {AS_JSON}."
            )
        self._add(calls)
        return bool(calls)

    def _calls_in(self, kind: str, body: str, path: str) -> list[ParsedCall]:
        # Code may well call a function, or hold data, that looks like a tool's call.
        for_calls = kind in ("", "json", "xml", "text", *_CALLS, *self.tools)
        if for_calls and body.startswith(("{", "[")):
            with suppress(Malformed):
                value, end = decode_at(body, 0)
                if kind in self.tools and isinstance(value, dict) and "name" not in value:
                    value = {"name": kind, "arguments": value}
                if end == len(body) and (calls := json_calls(value, self.tools)):
                    return calls
        if (start := dialects.starts(self.tools).match(body)) and (start["markup"] or for_calls):
            found = (piece for piece in split(body, self.tools) if isinstance(piece, Calls))
            return [call for piece in found for call in piece.calls]
        if kind in _SHELLS:
            return []
        if kind in self.tools:
            return list(filter(None, [simple_call(self.tools[kind], body)]))
        return [] if path else list(filter(None, [line_call(body, self.tools)]))

    def _take_code(self, block: Block, name: Name, rest: Block | None) -> None:
        code, path = block.body, name.path
        if name.comment:
            comment, _, below = code.partition("\n")
            if not self.focus.get(path or "", "").startswith(comment):
                code = below.lstrip("\n")
        if path is None or not (name.labelled or path in self.files or path in self.focus):
            matches = self._matches(code, name)
            if len(matches) > 1:
                raise Malformed(f"That code fits both {' and '.join(matches[:2])}; {_NAME_IT}.")
            path = matches[0] if matches else path
        endings.refuse_cut_file(block, path or "", rest, self.files)
        if path is None:
            if any(map(markers.is_marker, code.split("\n"))):
                raise Malformed(f"Your block's edit cannot be read. To edit, {HOW_TO_EDIT}.")
            self.unplaced = self.unplaced or bool(versions.declared(code))
            self.skip_reason = (
                f"It is not clear which file your code is for. To change one, {_NAME_IT}."
            )
            return
        if path not in self.offered:
            self.actions.append(path)
            self.editor.texts.pop(path, None)
        self.offered.setdefault(path, []).append(
            versions.Version(code, block.lead, bool(name.path))
        )

    def _matches(self, code: str, name: Name) -> list[str]:
        """The shown files that `code` is a version of. A bare `a.py` may stand for `src/a.py`."""
        paths = [path for path in self.focus if not name.path or path.endswith(f"/{name.path}")]
        matches = [path for path in paths if versions.resembles(path, self.focus[path], code)]
        hinted = [p for p in matches if any(f"/{p}".endswith(f"/{m}") for m in name.mentioned)]
        return hinted or matches

    def _write(self, path: str) -> ParsedCall | None:
        old = self.focus.get(path, "")
        offered = list({version.code: version for version in self.offered[path]}.values())
        new = versions.resolve(path, old, offered)
        if path in self.focus and new == old:
            self.skip_reason = (
                f"Your code changes nothing in {path}. Send it with the fix in it. To remove "
                f"lines, {HOW_TO_EDIT}."
            )
            return None
        merged = all(new != version.code for version in offered)
        if "edit_file" in self.tools and merged:
            return edits.smallest_edit(path, old, new)
        unchecked = {"block": True} if path in self.files and path not in self.focus else {}
        return ParsedCall("write_file", {"path": path, "content": new, **unchecked})


def _looks_like_command(body: str) -> bool:
    lines = (line.strip() for line in body.split("\n"))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    return bool(_COMMAND.match(first))


def _may_be_truncated(piece: Piece) -> bool:
    """Whether the last piece of a cut-off reply could look whole and not be."""
    return isinstance(piece, str) or (
        isinstance(piece, Block) and not piece.fence and piece.info == "diff"
    )
