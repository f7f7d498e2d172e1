"""Walks a script as bash would, and lists its effects.

Where the script branches, every branch is taken. Each way of reaching a command is a world, with
its own folder and variables, and the command is traced in all of them.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sandbox.shell.calls import MORE, UNKNOWN, Invocation, read_call, shown
from sandbox.shell.effects import (
    Effect,
    Reads,
    Runs,
    ShellText,
    Unresolved,
    Wrapped,
    consequences,
    locate,
    writing,
)
from sandbox.shell.expansion import POSITIONAL, Expander, World, new_shell, without
from sandbox.shell.programs import DECLARES, SETS_OPERANDS
from sandbox.shell.scanner import parse
from sandbox.shell.syntax import (
    MAX_PATH,
    Budget,
    Chain,
    Command,
    Compound,
    Redirect,
    Script,
    ShellError,
    text_of,
)

MAX_WORLDS = 16

_ASSIGNMENT = re.compile(r"(\w+)(?:\[(.*?)\])?(\+?)=(.*)", re.S)
_Wrappers = tuple[tuple[str, ...], ...]


class Trace(NamedTuple):
    commands: tuple[tuple[str, ...], ...]  # as written, less quotes; wrapped ones too
    effects: tuple[Effect, ...]


class _Ends(NamedTuple):
    """The worlds after something has run, by its exit status."""

    ok: list[World]
    failed: list[World]

    @property
    def either(self) -> list[World]:
        return _distinct(self.ok + self.failed)


def trace(text: str, root: str, cwd: str, exists: Callable[[str], bool]) -> Trace:
    """`exists` tells which folders are sure to be there; `cd` to any other may fail."""
    tracer = _Tracer(root, exists)
    world = {**new_shell(cwd), "TMPDIR": "/tmp"}
    try:
        tracer.script(parse(text, budget=tracer.budget), [world])
    except RecursionError:  # calls of functions multiply the depth that each may have
        raise ShellError("it is nested too deeply") from None
    tracer.expander.finish()
    return Trace(tuple(tracer.commands.values()), tuple(tracer.effects))


def _common(worlds: Sequence[World]) -> World:
    return {k: v for k, v in worlds[0].items() if all(other.get(k) == v for other in worlds)}


def _distinct(worlds: list[World]) -> list[World]:
    """Without repeats. Too many become one, which knows only what they all agree on."""
    kept: list[World] = []
    for world in worlds:
        if world not in kept:
            kept.append(world)
        if len(kept) > MAX_WORLDS:
            return [_common(worlds)]
    return kept


class _Tracer:
    def __init__(self, root: str, exists: Callable[[str], bool]) -> None:
        self.exists = exists
        self.budget = Budget()
        self.commands: dict[object, tuple[str, ...]] = {}
        self.effects: dict[Effect, None] = {}
        self.functions: dict[str, Compound] = {}  # a world maps "name()" to a key of this
        self.calling: set[str] = set()
        self.scripts: dict[tuple[str, bool], Script] = {}
        self.made: set[str] = set()  # by mkdir, so that `cd` to them cannot fail
        self.expander = Expander(self.script, self.note, self.budget, root)

    def note(self, effect: Effect) -> None:
        self.effects[effect] = None

    def script(self, script: Script, worlds: list[World]) -> _Ends:
        ends = _Ends(worlds, [])
        with self.budget.nested():
            for chain in script:
                # What follows `exit` never runs, but is judged like everything else.
                worlds = ends.either or worlds
                ends = self.chain(chain, worlds)
                ends = _Ends(worlds, []) if chain.background else ends
        return ends

    def chain(self, chain: Chain, worlds: list[World]) -> _Ends:
        ok, failed = worlds, list[World]()
        for after, stages in chain.pipelines:
            reached = failed if after == "||" else ok
            start = reached or worlds
            each = [self.node(stage, start) for stage in stages]
            # In a pipe, each stage has a subshell of its own, so nothing that it sets lasts.
            ends = each[0] if len(each) == 1 else _Ends(start, start)
            if stages[0].negated:
                ends = _Ends(ends.failed, ends.ok)
            if reached:
                ok = _distinct(ends.ok + ok) if after == "||" else ends.ok
                failed = _distinct(ends.failed + failed) if after == "&&" else ends.failed
        return _Ends(ok, failed)

    def node(self, node: Command | Compound, worlds: list[World]) -> _Ends:
        if isinstance(node, Command):
            each = [self.command(node, world) for world in worlds]
            if len(each) == 1:
                return each[0]
            ok = [world for ends in each for world in ends.ok]
            failed = [world for ends in each for world in ends.failed]
            return _Ends(_distinct(ok), _distinct(failed))
        ends = self.compound(node, worlds)
        if not node.function:
            return ends
        self.functions[key := str(id(node))] = node
        return _Ends([{**world, f"{node.function}()": key} for world in worlds], [])

    def compound(self, node: Compound, worlds: list[World]) -> _Ends:
        for world in worlds:
            self.redirects(node.redirects, world)
        keyword, first = node.sections[0]
        if keyword == "{":
            return self.script(first, worlds)
        if keyword == "(":
            self.script(first, worlds)
            after = worlds
        elif keyword == "if":
            after = self.branches(node.sections, worlds)
        else:
            after = self.loop(first, node.sections[1][1], worlds)
        return _Ends(after, after)

    def branches(self, sections: list[tuple[str, Script]], worlds: list[World]) -> list[World]:
        after: list[World] = []
        taken = untaken = worlds
        for keyword, script in sections:
            if keyword in ("if", "elif"):
                taken, untaken = self.script(script, untaken or worlds)
            else:
                start = taken if keyword == "then" else untaken
                after += self.script(script, start or worlds).either
        return _distinct(after if sections[-1][0] == "else" else after + untaken)

    def loop(self, condition: Script, body: Script, worlds: list[World]) -> list[World]:
        """Forgets whatever a round changes, until a round changes nothing that is still known."""
        header = condition[0].pipelines[0].stages[0]
        variable = (header.variable if isinstance(header, Command) else None) or ""
        worlds = [without(world, variable) for world in worlds]
        while True:
            entered = self.script(condition, worlds).either or worlds
            left = [without(w, variable) for w in entered + self.script(body, entered).either]
            if all(any(w.items() <= other.items() for w in worlds) for other in left):
                return worlds
            worlds = [_common(worlds + left)]

    def command(self, command: Command, world: World) -> _Ends:
        self.budget.step(1 + len(world) // 10)
        expander = self.expander
        argv = expander.argv(command.words, world)
        stdin = self.redirects(command.redirects, world)
        for word in command.assignments:
            text = expander.text(word, world)
            if argv[:1] != ["read"] or not text.startswith("IFS="):  # `IFS= read` is harmless
                world = self.assign(text, world, lasts=not argv)
        if command.variable:
            values = [text for word in command.expands for text in expander.words(word, world)]
            each = [self.assign(f"{command.variable}={value}", world) for value in values]
            return _Ends(_distinct(each), [] if each else [world])
        for word in command.expands:
            expander.text(word, world)
        if command.words:
            self.commands[id(command)] = tuple(map(text_of, command.words))
        if not argv:
            return _Ends([world], [world])
        if not (key := world.get(f"{argv[0]}()")):
            return self.run(tuple(argv), world, stdin, ())
        if key in self.calling:
            self.note(Unresolved(f"The function {argv[0]} calls itself. Use a loop."))
            return _Ends([world], [world])
        self.calling.add(key)
        ends = self.compound(self.functions[key], [without(world, *POSITIONAL)])
        self.calling.remove(key)
        return ends

    def assign(self, text: str, world: World, lasts: bool = True) -> World:
        if not (found := _ASSIGNMENT.fullmatch(text)):
            self.note(Unresolved("It sets a variable whose name is known only at run time."))
            return world
        name, subscript, appends, value = found.groups()
        self.expander.evaluate(subscript or "")
        self.expander.assigned(name, value)
        if lasts and not appends and subscript is None and len(value) < MAX_PATH:
            return {**world, name: value.replace(MORE, UNKNOWN)}
        return without(world, name)

    def redirects(self, redirects: list[Redirect], world: World) -> str:
        """Returns the text that they put on stdin, if it is known."""
        stdin, cwd = UNKNOWN, world.get("PWD", UNKNOWN)
        for redirect in redirects:
            if redirect.variable:
                self.expander.evaluate(f"{redirect.variable}=0")
            if redirect.operator.startswith("<<"):
                stdin = self.expander.text(redirect.target, world)
                continue
            for target in self.expander.words(redirect.target, world):
                if redirect.operator[-1] == "&" and re.fullmatch(r"[0-9]*-?", target):
                    continue
                if redirect.operator in ("<", "<&"):
                    self.note(Reads(locate(cwd, target)))
                else:
                    self.note(writing(cwd, target))
        return stdin

    def run(self, argv: tuple[str, ...], world: World, stdin: str, wrappers: _Wrappers) -> _Ends:
        self.budget.step(len(argv), *argv)
        ends, cwd = _Ends([world], [world]), world.get("PWD", UNKNOWN)
        if re.search(r"[\0*?]|.\]", argv[0]):
            self.note(Unresolved("The program's name is known only at run time. Write it out."))
            # The expansion may be empty, or be only the folder of a program that is denied.
            name = argv[0].rpartition("/")[2].replace(UNKNOWN, "")
            known = [word for word in (name, *argv[1:]) if word.strip(UNKNOWN)]
            if not known or re.search(r"[\0*?\[]", known[0]):
                return ends
            argv = tuple(known)
        call = read_call(argv)
        self.note(Runs(argv, cwd, wrappers))
        same_shell = argv[0] in ("command", "builtin", "eval")
        for consequence in consequences(call, cwd, stdin):
            self.budget.step(1)
            if isinstance(consequence, Wrapped):
                self.commands[consequence] = tuple(map(shown, consequence.argv))
                inner: World = {**world, "PWD": consequence.cwd}
                with self.budget.nested():
                    after = self.run(consequence.argv, inner, stdin, (*wrappers, argv))
            elif isinstance(consequence, ShellText):
                inner = world if same_shell else new_shell(consequence.cwd, consequence.arguments)
                after = self.shell_text(consequence.text, inner, call.name in ("sh", "dash", "ash"))
            else:
                self.note(consequence)
                continue
            ends = after if same_shell else ends
        return self.builtin(call, world) or ends

    def shell_text(self, text: str, world: World, posix: bool) -> _Ends:
        if UNKNOWN in text:
            self.note(Unresolved("It runs shell text made at run time. Write the commands out."))
        source = text.replace(MORE, UNKNOWN).replace(UNKNOWN, "${_}")
        if (source, posix) not in self.scripts:
            self.scripts[source, posix] = parse(source, posix=posix, budget=self.budget)
        return self.script(self.scripts[source, posix], [world])

    def builtin(self, call: Invocation, world: World) -> _Ends | None:
        """The builtins that change the shell's own state."""
        name, words, cwd = call.argv[0], call.arguments, world.get("PWD", UNKNOWN)
        if name in ("cd", "pushd", "popd"):
            return self.change_folder(call, world)
        if name == "exit":
            return _Ends([], [])
        if name == "mkdir":
            self.made.update(locate(cwd, word) for word in words)
        elif name in ("set", "shift"):
            world = without(world, *POSITIONAL)
        elif name == "let":
            self.expander.evaluate(" ".join(words))
        elif name in ("test", "[") and "-v" in call.argv[:-1]:
            self.expander.evaluate(call.argv[call.argv.index("-v") + 1].partition("[")[2])
        elif name in DECLARES:
            if name != "export" and call.has("-n -i"):
                self.note(Unresolved(f"`{name} -n` and `-i` hide what later assignments do."))
            for word in words:
                if word != MORE and not word.isidentifier():
                    world = self.assign(word, world, lasts=name == "export")
        elif name in SETS_OPERANDS or (name == "printf" and call.argv[1:2] == ("-v",)):
            for word in words[:1] if name == "printf" else words:
                if re.fullmatch(r"[\w\0]+(\[.*\])?", word, re.S) and not word.isdigit():
                    world = without(self.assign(f"{word}={UNKNOWN}", world), f"{word}()")
        else:
            return None
        return _Ends([world], [world])

    def change_folder(self, call: Invocation, world: World) -> _Ends:
        name, words, cwd = call.argv[0], call.arguments, world.get("PWD", UNKNOWN)
        default = world.get("HOME", UNKNOWN) if name == "cd" else "-"
        target = words[0] if words else default
        if call.has("-n") or re.search(r"[*?]|^\+", target):
            folder = UNKNOWN
        else:
            folder = world.get("OLDPWD", UNKNOWN) if target == "-" else locate(cwd, target)
        # Only one step back is remembered, and only by the builtin that took it.
        moved = {**world, "PWD": folder, "OLDPWD": UNKNOWN if name == "popd" else cwd}
        sure = len(words) < 2 and (target == "-" or folder in self.made or self.exists(folder))
        return _Ends([moved], [] if sure else [world])
