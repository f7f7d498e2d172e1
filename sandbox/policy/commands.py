"""Checking a shell command against a policy: each effect gets a finding; the strictest decides."""

import re
import time

from sandbox.policy.matching import Matchers, Subject, quoted
from sandbox.policy.paths import WORKSPACE, Paths, relative, under
from sandbox.policy.rules import Rule, Rules
from sandbox.policy.verdict import Decision, Finding, Verdict
from sandbox.shell.calls import UNKNOWN, shown
from sandbox.shell.effects import Effect, Reads, Runs, Sets, Unresolved, Writes, locate
from sandbox.shell.programs import GUARDED_VARIABLES, HARMLESS_SETTINGS
from sandbox.shell.syntax import ShellError
from sandbox.shell.trace import Trace, trace

MAX_SECONDS = 2.0  # of processor time, so that a busy machine changes no verdict
_MOST_LISTED = 30

_DISPOSABLE = re.compile(r"/dev/(null|zero|stdout|stderr|tty|fd/\d+)|/tmp(/.*)?", re.S)


class Commands:
    def __init__(self, rules: Rules, paths: Paths) -> None:
        self._rules, self._paths = rules, paths
        self._allowed = Matchers(rules["shell.allowed_prefixes"])
        self._anything = [rule for rule in rules["shell.allowed_prefixes"] if rule.text == "*"]
        self._cacheable = Matchers(rules["shell.cacheable"])
        self._forbidding = (
            (Decision.DENY, Matchers(rules["shell.denied"]), "is denied"),
            (Decision.ASK, Matchers(rules["shell.ask"]), "needs a person's approval"),
        )

    def check(self, text: str, step: str | None, cwd: str) -> Verdict:
        try:
            commands, effects = self._trace(text, cwd)
        except ShellError as error:
            advice = "Rephrase it, or split it into simpler commands."
            reason = f"Cannot read the command: {error}. {advice}"
            return Verdict(Decision.DENY, reason, parsed=False)
        anything = any(rule.applies(step) for rule in self._anything)
        findings, deadline = [], time.thread_time() + MAX_SECONDS
        for effect in effects:
            if finding := self._judge(effect, step, anything):
                findings.append(finding)
            if time.thread_time() > deadline:
                why = "The rules take too long to judge this command. Make it shorter."
                findings.append(Finding(Decision.DENY, "unresolved", (), why))
                break
        return Verdict.of(*findings, commands=commands)

    def cacheable(self, text: str) -> bool:
        try:
            effects = self._trace(text, ".").effects
        except ShellError:
            return False
        # Variables such as $RANDOM, and files outside the workspace, change unseen.
        return bool(effects) and "$" not in text and all(map(self._repeats, effects))

    def _repeats(self, effect: Effect) -> bool:
        if isinstance(effect, Runs):
            subject = Subject(effect.argv, effect.cwd)
            paths = [
                locate(effect.cwd, word) for word in effect.argv[1:] if "/" in word or ".." in word
            ]
            return all(under(path, WORKSPACE) for path in paths) and any(
                matcher.permits(subject) for matcher in self._cacheable.candidates(subject, None)
            )
        if isinstance(effect, Reads):
            return under(effect.path, WORKSPACE)
        return isinstance(effect, Sets) or effect == Writes("/dev/null")

    def _trace(self, text: str, cwd: str) -> Trace:
        return trace(text, WORKSPACE, locate(WORKSPACE, cwd), self._exists)

    def _exists(self, folder: str) -> bool:
        """The roots of the write-paths are mount points, so they are always there."""
        path = relative(folder)
        if path is None:
            return folder in ("/", "/tmp")
        return not path or any(under(root, path) for root in self._paths.roots)

    def _judge(self, effect: Effect, step: str | None, anything: bool) -> Finding | None:
        """`anything` says that "*" is allowed. None means that there is nothing to say."""
        match effect:
            case Runs():
                return self._command(effect, step, anything)
            case Writes():
                return self._write(effect, anything)
            case Reads(path) if under(path, WORKSPACE):
                return self._paths.judge_read(path, tracked=True)
            case Reads(path) if path.startswith(("/dev/tcp/", "/dev/udp/")) and not anything:
                return Finding(Decision.DENY, "read", (path,), f"{path} is a network connection.")
            case Sets(name, value) if not anything:
                return self._variable(name, value)
            case Unresolved(path=True) if self._rules["shell.run_time_paths"]:
                return None
            case Unresolved(why) if not anything:
                return Finding(Decision.DENY, "unresolved", (), why)
        return None

    def _command(self, runs: Runs, step: str | None, anything: bool) -> Finding:
        subject = Subject(runs.argv, runs.cwd)

        def finding(decision: Decision, what: str, rule: Rule | None) -> Finding:
            reason = f"`{quoted(runs.argv)}` {what}. {rule.reason if rule else ''}".rstrip()
            argv = tuple(map(shown, runs.argv))
            return Finding(decision, "command", argv, reason, str(rule) if rule else None)

        for decision, matchers, what in self._forbidding:
            for matcher in matchers.candidates(subject, step):
                if matcher.forbids(subject, wary=not anything):
                    what += f" by the rule `{matcher.rule.text}`"
                    if any(UNKNOWN in word for word in runs.argv):
                        what += ", which its run-time arguments may match"
                    return finding(decision, what, matcher.rule)
        for matcher in self._allowed.candidates(subject, step):
            if matcher.permits(subject):
                return finding(Decision.ALLOW, "is allowed", matcher.rule)
        # A rule such as `uv run pytest` names the wrapped command too.
        for argv in runs.wrappers:
            wrapper = Subject(argv, runs.cwd)
            for matcher in self._allowed.candidates(wrapper, step):
                before = len(argv) - len(runs.argv)
                if runs.argv[0] in matcher.words[max(before, 1) :] and matcher.permits(wrapper):
                    return finding(Decision.ALLOW, "is allowed", matcher.rule)
        listed = self._alternatives(subject.call.name, step)
        return finding(Decision.DENY, f"is not an allowed command. Allowed: {listed}", None)

    def _alternatives(self, program: str, step: str | None) -> str:
        rules = self._rules["shell.allowed_prefixes"]
        allowed = [rule.text for rule in rules if rule.applies(step)]
        similar = [text for text in allowed if text.startswith(program)] or allowed
        # The last rules are the policy's own; the first are the shell builtins that it extends.
        listed = ", ".join(similar[-_MOST_LISTED:]) or "nothing"
        return f"{listed} and others" if len(similar) > _MOST_LISTED else listed

    def _write(self, writes: Writes, anything: bool) -> Finding | None:
        if (path := relative(writes.path)) is None:
            if anything or _DISPOSABLE.fullmatch(writes.path):
                return None
            reason = f"{writes.path[:200]} is outside the workspace. Write under /tmp instead."
            return Finding(Decision.DENY, "write", (writes.path,), reason)
        # Whether the file is tracked is not known here; the audit after the command does know.
        finding = self._paths.judge_write(path, tracked=True)
        if finding.decision is Decision.DENY:
            # `mkdir docs` is on the way to a write-path such as docs/*.md.
            on_the_way = writes.how == "folder" and self._paths.write.may_match_under(path)
            return None if on_the_way and not finding.rule else finding
        if writes.how == "tree" and (rule := self._paths.protect.named_under(path)):
            reason = (
                f"{path or 'The workspace'} holds {rule.text}, which is protected. {rule.reason}"
            )
            return Finding(Decision.DENY, "write", (path,), reason.rstrip(), str(rule))
        return finding

    def _variable(self, name: str, value: str) -> Finding | None:
        guarded = name.startswith("git ") or re.fullmatch(GUARDED_VARIABLES, name, re.X)
        setting = f"{name.removeprefix('git ')}={value}"
        if not guarded or re.fullmatch(HARMLESS_SETTINGS, setting, re.X | re.S):
            return None
        for rule in self._rules["shell.variables"]:
            if rule.text == name:
                return Finding(
                    Decision.ALLOW, "variable", (name,), f"{name} may be set.", str(rule)
                )
        reason = f"Setting {shown(name)[:200]} can change which programs run. Leave it out."
        return Finding(Decision.DENY, "variable", (shown(name),), reason)
