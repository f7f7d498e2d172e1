"""Finding the rules of a policy that do not do what their author will expect."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sandbox.policy.globs import Globs, literal_prefix
from sandbox.policy.matching import Matcher, Matchers
from sandbox.policy.paths import Paths
from sandbox.policy.rules import FOR_THIS_RUN, Rule, Rules


class Remark(NamedTuple):
    source: str
    kind: str  # shadowed, unmatched, arbitrary or empty
    message: str


def lint(rules: Rules, files: Collection[str], own: str = "") -> list[Remark]:
    """`files` are the workspace's. A preset's rules are left out, unless `own` is its name."""
    remarks = [*_shadowed(rules), *_arbitrary(rules), *_globs(rules, files)]
    if not rules["shell.allowed_prefixes"] and not rules["shell.ask"]:
        message = 'No command is allowed. Add allowed_prefixes; "*" is any that is not denied.'
        remarks.append(Remark(own, "empty", message))
    return [
        r for r in remarks if not r.source.startswith("preset ") or r.source.startswith(f"{own}:")
    ]


def _shadowed(rules: Rules) -> Iterator[Remark]:
    keys = ("shell.denied", "shell.ask", "shell.allowed_prefixes")  # strongest first
    matchers = {key: Matchers(rules[key]) for key in keys}
    for rank, key in enumerate(keys):
        for rule in rules[key]:
            for other_key in keys[: rank + 1]:
                covering = _covering(rule, matchers[other_key], forbids=other_key != keys[-1])
                if other := next(covering, None):
                    effect = "adds nothing to" if other_key == key else "always loses to"
                    message = f"`{rule.text}` {effect} {other_key} {other}."
                    yield Remark(rule.source, "shadowed", message)


def _covering(rule: Rule, matchers: Matchers, forbids: bool) -> Iterator[Rule]:
    """The other rules that match whatever this one does. Of two alike, the first stands."""
    if (subject := Matcher(rule).pattern) is None:
        return
    passed_itself = False
    for other in matchers.candidates(subject, rule.steps[0] if rule.steps else None):
        passed_itself = passed_itself or other.rule is rule
        if passed_itself and other.rule.text == rule.text:
            continue
        matches = other.forbids if forbids else other.permits
        if all(map(other.rule.applies, rule.steps)) and matches(subject):
            yield other.rule


def _arbitrary(rules: Rules) -> Iterator[Remark]:
    for rule in rules["shell.allowed_prefixes"]:
        matcher = Matcher(rule)
        if rule.text == "*":
            if rule.source != "default" and (rules["shell.denied"] or rules["shell.ask"]):
                message = "With `*`, a script or an interpreter gets round every deny and ask rule."
                yield Remark(rule.source, "arbitrary", message)
        elif matcher.pattern:
            call = matcher.pattern.call
            # With a subcommand, module or script named, it no longer runs just anything.
            open_ended = not call.operands and not any(value for _, value in call.options)
            judged = call.entry.runs == "shell" and call.has("-c")
            risky = call.name == "*" or (call.entry.arbitrary and open_ended)
            if risky and not judged and not call.has("--version --help"):
                message = f"`{rule.text}` can run any code, which no command rule sees."
                yield Remark(rule.source, "arbitrary", message)


def _globs(rules: Rules, files: Collection[str]) -> Iterator[Remark]:
    paths = Paths(rules)
    for key in ("read", "write", "hide", "protect", "unhide", "unprotect"):
        pending = [rule for rule in rules[key] if rule.source not in ("default", FOR_THIS_RUN)]
        ignore_case = key in ("hide", "protect")
        # A path reports one rule that covers it, so go round until no more rules are found.
        while pending:
            globs = Globs(pending, ignore_case=ignore_case)
            used = {globs.match(path) for path in files} - {None}
            if not used:
                break
            pending = [rule for rule in pending if rule not in used]
        for rule in pending:
            yield Remark(rule.source, "unmatched", _unmatched(key, rule, files))
    for rule in rules["write"]:
        root = literal_prefix(rule)
        blocker = root and (paths.hiding(root, tracked=True) or paths.protecting(root))
        if blocker:
            yield Remark(rule.source, "shadowed", f"`{rule.text}` always loses to {blocker}.")
        elif not paths.read.may_match_under(root):
            message = f"`{rule.text}` is not under `read`, so it cannot be written."
            yield Remark(rule.source, "shadowed", message)


def _unmatched(key: str, rule: Rule, files: Collection[str]) -> str:
    anywhere = Globs([Rule(f"**/{rule.text}")])
    message = f"`{rule.text}` in `{key}` matches no file."
    if any(map(anywhere.match, files)):
        return f"{message} Patterns start at the workspace root; did you mean `**/{rule.text}`?"
    return message
