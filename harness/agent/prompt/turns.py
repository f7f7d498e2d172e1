"""Recent turns, as chat messages."""

from harness.eventlog.events import Acted
from harness.eventlog.record import encode
from harness.eventlog.state import Turn
from harness.model import Message
from sandbox.wording import trim

AUTHOR = "model"  # the key in a logged message that names the model which wrote it


def size(turn: Turn) -> int:
    """In characters."""
    texts = list(turn.notes)
    if reply := turn.reply:
        texts += [reply.text, *(arguments for *_, arguments in reply.calls)]
        if reply.calls:  # replayed verbatim, with its reasoning
            texts.append(reply.message.get("reasoning_content", ""))
    return sum(map(len, texts)) + sum(len(result.output) + 50 for result in turn.results)


def replay(turn: Turn, model: str | None) -> list[Message]:
    """The reply verbatim, since providers reject altered thinking, and then its results.

    They reject another model's ids and signatures too, so its turns are retold.
    """
    reply = turn.reply
    answers = {result.action.call_id: result for result in turn.results}
    if not (reply and answers.keys() - {None} and reply.message.get(AUTHOR) == model):
        return retell(turn, None)
    messages: list[Message] = [{k: v for k, v in reply.message.items() if k != AUTHOR}]
    for call_id, _, _ in reply.calls:
        output = answers[call_id].output if call_id in answers else "Not run."
        messages.append({"role": "tool", "tool_call_id": call_id, "content": output})
    unasked = [_told(result) for result in turn.results if result.action.call_id is None]
    return messages + _from_user([*unasked, *turn.notes])


def retell(turn: Turn, limit: int | None) -> list[Message]:
    """The turn as plain text, cut to about `limit` characters."""
    if turn.reply:
        said = [turn.reply.text, *(f"{tool} {args}" for _, tool, args in turn.reply.calls)]
    else:
        asked = (result.action for result in turn.results if not result.action.automatic)
        said = [encode({"tool": action.tool, "args": action.args}) for action in asked]
    reply = "\n".join(filter(str.strip, said)) or ("[an empty reply]" if turn.reply else "")
    told = [*map(_told, turn.results), *turn.notes]
    if limit:
        reply = trim(reply, limit // 3)
        told = [trim(text, (limit - len(reply)) // len(told)) for text in told]
    return ([{"role": "assistant", "content": reply}] if reply else []) + _from_user(told)


def _told(result: Acted) -> str:
    return f"[{result.action.title.partition(chr(10))[0][:120]}]\n{result.output}"


def _from_user(texts: list[str]) -> list[Message]:
    return [{"role": "user", "content": "\n\n".join(texts)}] if texts else []
