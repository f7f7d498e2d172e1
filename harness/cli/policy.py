"""`jevbox policy`: check, test, lint and write policies."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli.options import json_option, shell_command
from harness.cli.output import emit, line, note, say
from harness.eventlog import open_store
from sandbox.errors import InputError
from sandbox.policy import Decision, Policy, Verdict

if TYPE_CHECKING:
    from harness.eventlog.events import Acted
    from sandbox.policy.loading import Layer

DEFAULT_FILE = "policy.yaml"
_EXIT_CODES = {Decision.ALLOW: 0, Decision.DENY: 1, Decision.ASK: 4}

_workspace = click.option(
    "--workspace",
    type=click.Path(path_type=Path),
    help="The project's folder. Default: the task's, else JEV_WORKSPACE, else this one.",
)


@click.group()
def policy() -> None:
    """Check, test, lint and write policies.

    POLICY is a policy file, a task file or the name of a preset.
    """


@policy.command()
@click.argument("name", metavar="POLICY")
@click.argument("words", metavar="[COMMAND]", nargs=-1)
@click.option("--read", metavar="PATH", help="Judge reading this path.")
@click.option("--write", metavar="PATH", help="Judge writing this path.")
@click.option("--stdin", is_flag=True, help='Judge JSON lines such as {"command": "ls"}.')
@click.option("--step", help="The plan step to judge it in.")
@click.option("--tracked", is_flag=True, help="Take the path to be one that git tracks.")
@_workspace
@json_option
def check(
    name: str,
    words: tuple[str, ...],
    read: str | None,
    write: str | None,
    stdin: bool,
    step: str | None,
    tracked: bool,
    workspace: Path | None,
    as_json: bool,
) -> None:
    """Judge a command or a path. Exits 0 for allow, 1 for deny and 4 for ask."""
    if [bool(words), read is not None, write is not None, stdin].count(True) != 1:
        raise InputError("Give one of COMMAND, --read PATH, --write PATH and --stdin.")
    loaded, _, _ = _load(name, workspace)
    if stdin:
        for number, text in enumerate(sys.stdin.buffer, 1):
            if text.strip():
                emit(_as_json(_judge_line(loaded, text, number, step)))
        return
    command = shell_command(words)
    verdict = _judge(loaded, command, read, write, step, tracked)
    if as_json:
        emit(_as_json(verdict))
    else:
        say(f"{verdict.decision}: {verdict.reason}")
        if verdict.rule:
            say(f"rule: {verdict.rule}")
        for finding in verdict.findings if words else ():
            subject = line(shlex.join(finding.subject) or finding.reason, 60)
            rule = finding.rule or ""
            say(f"  {finding.decision:5}  {finding.kind:8}  {subject:30}  {rule}".rstrip())
    sys.exit(_EXIT_CODES[verdict.decision])


@policy.command()
@click.argument("name", metavar="[POLICY]", default=DEFAULT_FILE)
@_workspace
@json_option
def test(name: str, workspace: Path | None, as_json: bool) -> None:
    """Run the cases written in a policy. Exits 1 if any fails."""
    loaded, layer, _ = _load(name, workspace)
    failures = []
    for index, case in enumerate(layer.spec.cases):
        verdict = _judge(loaded, case.command, case.read, case.write, case.step)
        if str(verdict.decision) != case.expect:
            action = line(case.command or case.read or case.write or "")
            failures.append(
                f"{layer.where('cases', index)}: `{action}`: expected {case.expect}, "
                f"got {verdict.decision}. {verdict.reason}"
            )
    total = len(layer.spec.cases)
    if as_json:
        emit({"cases": total, "failures": failures})
    elif total:
        say("\n".join([*failures, f"{total - len(failures)} of {total} cases passed."]))
    else:
        say(f"{name} loads and its rules' examples hold. It has no `cases:` to run.")
    sys.exit(1 if failures else 0)


@policy.command()
@click.argument("name", metavar="[POLICY]", default=DEFAULT_FILE)
@_workspace
@json_option
def lint(name: str, workspace: Path | None, as_json: bool) -> None:
    """Find shadowed rules, idle globs and rules that run any code. Exits 1 if there are any."""
    from sandbox.policy.lint import lint

    loaded, layer, root = _load(name, workspace)
    if not root.is_dir():
        raise InputError(f"The workspace {root} is not a folder. Name it with --workspace.")
    remarks = lint(loaded.rules, list(_files(root)), layer.document.name)
    if as_json:
        emit({"remarks": [remark._asdict() for remark in remarks]})
    else:
        say("\n".join(": ".join(remark) for remark in remarks) or "Nothing to remark on.")
    sys.exit(1 if remarks else 0)


@policy.command()
@click.argument("kind", type=click.Choice(["policy", "task"]), default="policy")
def schema(kind: str) -> None:
    """Print the JSON Schema of policy or task files, for editors."""
    from sandbox.policy.spec import PolicySpec

    if kind == "task":
        from harness.task.schema import TaskSpec

        described = TaskSpec.model_json_schema()
    else:
        described = PolicySpec.model_json_schema()
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(dialect | described, indent=2))


@policy.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@_workspace
def init(file: Path | None, workspace: Path | None) -> None:
    """Write a commented starter for this project, to policy.yaml or FILE (- for stdout)."""
    from sandbox.environment import detect
    from sandbox.policy.starter import starter

    root = workspace or _default_workspace()
    if not root.is_dir():
        raise InputError(f"The workspace {root} is not a folder.")
    project = detect(root)
    kind, test_command = (project.kind, project.test_command) if project else (None, None)
    folders = sorted(path.name for path in root.iterdir() if path.is_dir())
    if str(file) == "-":
        say(starter(DEFAULT_FILE, kind, test_command, folders).rstrip())
        return
    file = file or root / DEFAULT_FILE
    try:
        with file.open("x", encoding="utf-8") as out:
            out.write(starter(file.name, kind, test_command, folders))
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Name another file.") from error
    say(f"Wrote {file}, for this {kind} project." if kind else f"Wrote {file}.")


@policy.command()
@click.argument("run")
@json_option
def suggest(run: str, as_json: bool) -> None:
    """Propose the narrowest additions that would have allowed what a run was refused."""
    import yaml

    from harness.eventlog.events import Acted, Connected, Created, Hooked, Status
    from sandbox.policy.suggest import suggest
    from sandbox.runtime.allowlist import Allowlist

    with closing(open_store()) as store:
        kinds = [event.kind for event in (Created, Acted, Hooked, Connected)]
        events = [record.event for record in store.records(store.find(run), kinds=kinds)]
    if not events or not isinstance(events[0], Created):
        raise InputError(f"{run} is not an agent's run, so it has no policy of its own.")
    loaded = Policy.from_json(events[0].task.policy)
    refused = [e for e in events if isinstance(e, Acted) and e.status is Status.REFUSED]
    connections = (e for e in events if isinstance(e, Connected))
    blocked = dict.fromkeys(e for e in connections if not (e.allowed or e.own))
    allowed = Allowlist(loaded.network.allow)
    verdicts = [verdict for event in refused for verdict in _judge_again(loaded, event)]
    unlisted = []
    for connection in blocked:
        host, _, port = connection.address.rpartition(":")
        if connection.endpoint or allowed.lists(host, int(port)):
            verdicts.append(Verdict(Decision.DENY, connection.reason))
        elif connection.address not in unlisted:
            unlisted.append(connection.address)
    suggestion = suggest(verdicts, unlisted)
    if as_json:
        emit(suggestion)
        return
    if suggestion.additions:
        say("# Add these to the policy's own lists.")
        # In quotes, since the loader refuses a bare entry that has a comma or runs over lines.
        say(yaml.safe_dump(suggestion.additions, allow_unicode=True, default_style='"').rstrip())
    for reason in suggestion.left:
        say(f"# Left refused: {line(reason, 300)}")
    if not (refused or blocked):
        note("Nothing was refused in that run.")


def _default_workspace() -> Path:
    return Path(os.environ.get("JEV_WORKSPACE") or ".")


def _load(name: str, workspace: Path | None) -> tuple[Policy, "Layer", Path]:
    """The policy, the file's own part of it, and the workspace."""
    from sandbox.policy.loading import find, layers, resolve

    document, at = find(name, Path(), None), tuple[str, ...]()
    folder, data = Path(document.name).parent, document.data
    named = [document.path] if document.path else []
    anchor = workspace or _default_workspace()
    if isinstance(data, dict) and data.keys() & {"goal", "permissions", "task_id"}:
        if isinstance(data.get("workspace"), str):
            anchor = folder / os.path.expanduser(data["workspace"])  # noqa: PTH111
        if isinstance(data.get("policy"), str):
            document = find(data["policy"], folder, None)
            folder = Path(document.name).parent
        else:
            at = ("permissions",)
    parts = layers(document, at, folder)
    root = workspace or anchor
    return Policy(resolve(parts, anchor)).protecting_itself(root.resolve(), *named), parts[-1], root


def _judge(
    loaded: Policy,
    command: str | None,
    read: str | None,
    write: str | None,
    step: str | None,
    tracked: bool = False,
) -> Verdict:
    if read is not None:
        return loaded.check_read(read, tracked=tracked)
    if write is not None:
        return loaded.check_write(write, tracked=tracked)
    return loaded.check_command(command or "", step=step)


def _judge_again(loaded: Policy, refused: "Acted") -> list[Verdict]:
    """The log keeps only a refusal's text, and a suggestion needs its findings."""
    from harness.drivers.agent.calls import PATCH_PROGRAM
    from harness.eventlog.events import Hooked
    from harness.insight.replay import is_call

    tool, args = refused.action.tool, refused.action.args
    paths = [str(args["path"])] if "path" in args else []
    if isinstance(refused, Hooked):
        if not is_call(refused):  # the proxy logs a refused connection too
            return []
        # An agent's patch may name several files, and its program is judged as an edit.
        paths = [path for named in paths for path in named.split(", ")]
        loaded = loaded.allowing([PATCH_PROGRAM])
    verdicts = [loaded.check_tool(tool, step=refused.step)]
    if verdicts[0].decision is not Decision.DENY:
        if "command" in args:
            verdicts = [loaded.check_command(str(args["command"]), step=refused.step)]
        else:
            writes = tool in ("write_file", "edit_file", "delete_file")
            verdicts = list(map(loaded.check_write if writes else loaded.check_read, paths))
    denials = [verdict for verdict in verdicts if verdict.decision is Decision.DENY]
    # With none, it was refused by a plan step, or by a person.
    return denials or [Verdict(Decision.DENY, f"{refused.action.title}: {refused.output}")]


def _judge_line(loaded: Policy, text: bytes, number: int, step: str | None) -> Verdict:
    """A bad line is denied rather than fatal, so that answers stay in step with questions."""
    try:
        command = json.loads(text)["command"]
    except (ValueError, KeyError, TypeError, RecursionError):
        command = None
    if isinstance(command, str):
        return loaded.check_command(command, step=step)
    reason = f'Line {number} is not a JSON object such as {{"command": "ls"}}.'
    return Verdict(Decision.DENY, reason, parsed=False)


def _as_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "decision": str(verdict.decision),
        "parsed": verdict.parsed,
        "commands": verdict.commands,
        "reason": verdict.reason,
        "rule": verdict.rule,
    }


def _files(root: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        prefix = Path(folder).relative_to(root).as_posix() + "/"
        yield from ((prefix + name).removeprefix("./") for name in folders + names)
        folders[:] = [name for name in folders if name not in (".git", "node_modules", ".venv")]
