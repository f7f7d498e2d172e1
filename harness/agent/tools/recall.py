"""`read_event_log`: earlier actions, and the rest of a result that was cut."""

from collections.abc import Iterator

from pydantic import Field

from harness.agent.tools import paging
from harness.agent.tools.tool import Output, ToolContext
from harness.eventlog.events import Acted
from harness.verify.feedback import REPORT_NAMES, in_full
from sandbox.document import Strict
from sandbox.wording import trim

_ENTRIES = 40
_LISTING = "[Entries are shortened. read_event_log(event=N) shows one in full]"


class Recall(Strict):
    step_id: str | int | None = None
    event: int | None = Field(None, ge=1, lt=2**62, description="one entry, in full")
    output: str | None = None
    offset: int | None = Field(None, ge=0)


def read_event_log(context: ToolContext, args: Recall) -> Output:
    if args.output:
        text = _test_report(context, args.output) or paging.kept(context, args.output)
        return Output(paging.page(text, args.output, args.offset or 0, context.budget.output))
    if args.event:
        for number, acted in _actions(context, args.event - 1):
            text = f"event {number}: {acted.action.title} -> {acted.status}\n{acted.output}"
            return Output(paging.cut(context, text, context.budget.file, ending=False))
        return Output("No actions are logged there.")
    entries = [
        f"event {number}: {acted.action.title[:200]} -> {acted.status}\n"
        f"    {' '.join(trim(acted.output, 200).split())}"
        for number, acted in _actions(context, 0)
        if args.step_id is None or str(args.step_id) == acted.step
    ]
    if not entries:
        return Output("No actions are logged there.")
    shown, room = entries[-_ENTRIES:], context.budget.output - 2 * paging.NOTE
    while len(shown) > 1 and len("\n".join(shown)) > room:
        del shown[0]
    if earlier := entries[: -len(shown)]:
        how = paging.how_to_read(context, "\n".join(earlier))
        shown.insert(0, f"[{len(earlier)} earlier entries are left out. To read them: {how}]")
    return Output("\n".join([*shown, _LISTING]))


def _actions(context: ToolContext, after: int) -> Iterator[tuple[int, Acted]]:
    records = context.results_after(after)
    return ((record.seq, record.event) for record in records if isinstance(record.event, Acted))


def _test_report(context: ToolContext, name: str) -> str | None:
    state = context.state
    latest = filter(None, (state.before, state.tested, state.verification))
    return next((in_full(each) for each in latest if REPORT_NAMES[each.purpose] == name), None)
