"""Matching a policy's command rules against one simple command.

A rule that permits is read narrowly: the same words, in the same order. A rule that forbids is
read widely: any spelling of the same call, and any call that might turn out to be it.
"""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from sandbox.errors import InputError
from sandbox.policy.paths import WORKSPACE, under
from sandbox.policy.rules import Rule
from sandbox.shell.calls import MORE, UNKNOWN, Invocation, read_call, shown
from sandbox.shell.effects import Runs, locate
from sandbox.shell.programs import SYSTEM_FOLDERS
from sandbox.shell.scanner import parse
from sandbox.shell.syntax import Command, ShellError, text_of
from sandbox.shell.trace import trace

REGEX_SECONDS = 1.0


class Subject:
    """One command, in the forms that rules compare with."""

    def __init__(self, argv: tuple[str, ...], cwd: str) -> None:
        self.call = read_call(argv)
        self.cwd = cwd
        self.program = _program(argv[0], cwd)

    @cached_property
    def spellings(self) -> list[tuple[str, ...]]:
        """Its arguments as written and, if it has harmless leading options, without those."""
        call, entry = self.call, self.call.entry
        if not entry.harmless:
            return [call.argv[1:]]
        kept: list[str] = []
        for name, value in call.leading if entry.subcommands else call.options:
            if name not in entry.harmless.split() or (entry.runs and name == "-c"):
                kept += [name] if value is None else [name, value]
        return [call.argv[1:], (*kept, *call.argv[call.start :])]

    @cached_property
    def calls(self) -> list[Invocation]:
        return [self.call, *self.call.modules]


def _program(word: str, cwd: str) -> str:
    """A name for a program on PATH, `./path` for one in the workspace, else its whole path."""
    if "/" not in word:
        return word
    path = locate(cwd, word)
    folder, name = posixpath.split(path)
    if folder in SYSTEM_FOLDERS and ".." not in word:
        return name
    return "." + path.removeprefix(WORKSPACE) if under(path, WORKSPACE) else path


def _same(pattern: str, word: str) -> bool:
    """Whether a rule's word matches. Its only wildcard is `*`."""
    if "*" not in pattern or UNKNOWN in word:
        return pattern == word
    return fnmatchcase(word, re.sub(r"[?\[]", r"[\g<0>]", pattern))


class Matcher:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.regex: Any = None
        self.words: tuple[str, ...] = ()  # none for "*", which matches every command
        if rule.syntax == "regex":
            import regex  # unlike `re` it has a timeout, and the text that it runs on is hostile

            self.regex = regex.compile(rule.text)
        else:
            self.words = _words(rule.text)
        self.pattern = Subject(self.words, WORKSPACE) if self.words else None

    def permits(self, subject: Subject) -> bool:
        if self.regex:
            return self._search([subject.program], subject, on_timeout=False)
        if not self.pattern:
            return True
        wanted = self.words[1:]
        if "/" in subject.program and "/" not in self.pattern.program:
            return False
        return _same(self.pattern.program, subject.program) and any(
            len(words) >= len(wanted) and all(map(_same, wanted, words))
            for words in subject.spellings
        )

    def forbids(self, subject: Subject, wary: bool = True) -> bool:
        """If `wary`, an argument that is known only at run time may be any option."""
        if self.regex:
            return self._search({subject.call.argv[0], subject.call.name}, subject, on_timeout=True)
        if not self.pattern:
            return True
        if "/" in self.pattern.program and "*" in self.pattern.program:
            return self.permits(subject)
        wanted = self.pattern.calls[-1]
        return any(
            _same(wanted.name, call.name)
            and _has_options(call, wanted, wary)
            and _has_operands(call, wanted, subject.cwd)
            for call in subject.calls
        )

    def _search(self, programs: Iterable[str], subject: Subject, on_timeout: bool) -> bool:
        texts = {shown(" ".join((p, *words))) for p in programs for words in subject.spellings}
        try:
            return any(self.regex.search(text, timeout=REGEX_SECONDS) for text in texts)
        except TimeoutError:
            return on_timeout


def _words(text: str) -> tuple[str, ...]:
    if text.split() in (["time"], ["[["], ["!"]):  # keywords need no rule, but do no harm as one
        return (text,)
    script = parse(text)
    match [stage for chain in script for pipeline in chain.pipelines for stage in pipeline.stages]:
        case [Command(assignments=[], redirects=[]) as command] if command.words:
            words = tuple(map(text_of, command.words))
            return words[:-1] if words[-1] == "*" else words
    raise ShellError("each simple command is judged alone, without variables or redirects")


def _has_options(call: Invocation, wanted: Invocation, wary: bool) -> bool:
    if any(UNKNOWN in name for name, _ in call.options):
        return True
    # What comes after `--` cannot turn out to be an option.
    after_dashes = len(call.argv) - call.argv.index("--") - 1 if "--" in call.argv else 0
    before_dashes = call.operands[: -after_dashes or None]
    if wary and any(operand.text.startswith(UNKNOWN) for operand in before_dashes):
        return True
    return all(
        any(
            _is_option(name, given) and (value is None or _could_be(value, given_value or ""))
            for given, given_value in _with_values(call)
        )
        for name, value in wanted.options
    )


def _is_option(name: str, given: str) -> bool:
    abbreviated = len(given) > 3 and given[1] == "-" and name.startswith(given)
    return abbreviated or _same(name, given)


def _with_values(call: Invocation) -> Iterator[tuple[str, str | None]]:
    yield from call.options
    # An option that the table lacks may take the next word as its value.
    yield from zip(call.argv[1:], call.argv[2:], strict=False)


def _could_be(wanted: str, word: str) -> bool:
    """Whether `word` is `wanted`, or may expand to it."""
    if _same(wanted, word) or (word and posixpath.normpath(word) == posixpath.normpath(wanted)):
        return True
    pattern = word.replace(UNKNOWN, "*")
    return len(word) < 256 and bool(re.search(r"[*?\[]", pattern)) and fnmatchcase(wanted, pattern)


def _has_operands(call: Invocation, wanted: Invocation, cwd: str) -> bool:
    # The files given to `rm` come in any order. The words of a subcommand do not.
    if call.program.writes and not call.subcommand:
        return all(
            any(
                _same(text, given) or locate(cwd, given) == locate(WORKSPACE, text)
                for given, _ in call.operands
            )
            for text, _ in wanted.operands
        )
    option_values = {value for _, value in wanted.options if value}
    remaining = iter(call.operands)
    for text, _ in wanted.operands:
        for operand in remaining:
            if operand.text == MORE:
                return True
            if _could_be(text, operand.text):
                break
            if not operand.may_be_value and operand.text not in option_values:
                return False
        else:
            return False
    return True


class Matchers:
    """A list of rules, indexed by program so that a long one costs no more than a short one."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_name: dict[str, list[Matcher]] = {}
        for matcher in map(Matcher, rules):
            # Regexes and wildcards, which may match any program, are kept under "".
            calls = matcher.pattern.calls if matcher.pattern else []
            for name in {"" if "*" in call.name else call.name for call in calls} or {""}:
                self._by_name.setdefault(name, []).append(matcher)

    def candidates(self, subject: Subject, step: str | None) -> Iterator[Matcher]:
        for name in (*(call.name for call in subject.calls), ""):
            yield from (m for m in self._by_name.get(name, ()) if m.rule.applies(step))


def check_rule(rule: Rule, forbids: bool, match: Sequence[str], not_match: Sequence[str]) -> Rule:
    """Raises InputError unless the rule is well formed and its examples hold."""
    try:
        matcher = Matcher(rule)
    except ShellError as error:
        message = f"`{rule.text}` is not the start of one command: {error}."
        raise InputError(f"{rule.source}: {message}") from error
    except Exception as error:  # regex.error, and the overflows of absurd patterns
        raise InputError(f"{rule.source}: `{rule.text}` is not a regex: {error}.") from error
    test = matcher.forbids if forbids else matcher.permits
    for examples, expected in ((match, True), (not_match, False)):
        for example in examples:
            try:
                effects = trace(example, WORKSPACE, WORKSPACE, lambda _: True).effects
            except ShellError as error:
                message = f"the example `{example}` cannot be read: {error}."
                raise InputError(f"{rule.source}: {message}") from error
            subjects = [Subject(e.argv, e.cwd) for e in effects if isinstance(e, Runs)]
            if any(map(test, subjects)) != expected:
                does = "does not match" if expected else "matches"
                raise InputError(f"{rule.source}: `{rule.text}` {does} its example `{example}`.")
    return rule


def quoted(argv: Sequence[str], limit: int = 200) -> str:
    text = shlex.join(shown(word[: limit + 1]) for word in argv[:limit])
    return text if len(text) <= limit else text[:limit] + "..."
