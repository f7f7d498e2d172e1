"""What the model hears of its background commands, and the tool that reads or stops one."""

from collections.abc import Mapping
from dataclasses import replace

from harness.agent.tools import paging
from harness.agent.tools.tool import Output, ToolContext
from harness.eventlog.events import Background, Status
from harness.eventlog.state import RunState
from harness.verify.execution.rebuild_extensions import changed_sources
from sandbox import BackgroundStatus, Sandbox
from sandbox.document import Strict
from sandbox.wording import some

_CONFINED = "It can read /workspace but not write there, has its own /tmp, and has no unix sockets"
_AS_TEXT = '{"name": "run_command", "arguments": {"command": "<command>", "background": true}}'


class Check(Strict):
    id: int
    stop: bool | None = None


def check_background(context: ToolContext, args: Check) -> Output:
    status = context.box.check_background(args.id, stop=bool(args.stop))
    return Output(_report(context, status))


def started(context: ToolContext, status: BackgroundStatus) -> Output:
    text = _report(context, status)
    if stale := changed_sources(context.box):
        text += (
            f"\n[It loads the compiled extensions that set-up built, without the changes to "
            f"{some(stale)}. To try those, start and call it within one ordinary command]"
        )
    if not (ended := status.ended):
        ports = ", ".join(map(str, status.ports))
        listening = f"It listens on port {ports}" if ports else "It listens on no port yet"
        return Output(f"{text}\n[{listening}. {_CONFINED}. To restart it, start it again]")
    if not (ended.exit_code or ended.left_running):
        return Output(text, exit_code=0)
    advice = "What it left running was killed: use no `&` or daemon option"
    return Output(
        f"{text}\n[{advice if ended.left_running else _CONFINED}]",
        Status.FAILED,
        exit_code=ended.exit_code,
        problem=f"it exited at once, with code {ended.exit_code}",
    )


def how_to_keep(state: RunState) -> str:
    """For a command that left a process running."""
    if state.task.backend != "docker":
        how = "Start a server and its client in the same command"
    elif (state.protocol or (state.task.model or {}).get("protocol")) == "text":
        how = f"To keep a server, send it with no `&`, as {_AS_TEXT}"
    else:
        how = "To keep a server, run it with `background: true` and no `&`"
    return f"[what it left running was killed. {how}]"


def stop_all(box: Sandbox) -> str:
    """Returns a line to add to the action's output, if there were any."""
    stopped = [box.check_background(id, stop=True) for id in box.background]
    return "\n[the background commands were stopped first]" if stopped else ""


def gone(known: Mapping[int, str], box: Sandbox) -> str:
    """A notice of those that the model knows of and the sandbox does not, if there are any."""
    names = [f"{id} (`{text[:100]}`)" for id, text in known.items() if id not in box.background]
    return (
        f"[These background commands are gone: {', '.join(names)}. A resume, a new sandbox or a "
        "step's check ends them. Start again those that you need]"
        if names
        else ""
    )


def with_news(output: Output, context: ToolContext, notice: str) -> Output:
    """Add the `notice` from before an action, and what has ended since. Log what still runs."""
    box, limit = context.box, context.budget.output // 4
    news = [notice, output.text]
    if box.background:
        news += [_report(context, status, limit) for status in box.ended_background()]
    events = output.events
    if notice or box.background.keys() != context.state.background.keys():
        events = (*events, Background(box.background))
    problem = output.problem or output.text
    return replace(output, text="\n".join(filter(None, news)), events=events, problem=problem)


def _report(context: ToolContext, status: BackgroundStatus, limit: int | None = None) -> str:
    if not (ended := status.ended):
        how = "is running"
    elif ended.interrupted:
        how = "was stopped"
    else:
        how = f"exited with code {ended.exit_code}" + (f". {ended.limit}" if ended.limit else "")
    output = paging.printed(context, [status.output], limit) or "[no new output]"
    return f"[background command {status.id} (`{status.command[:100]}`) {how}]\n{output}"
