"""Recent turns, as chat messages."""

from collections.abc import Sequence

from harness.eventlog.events import Acted
from harness.eventlog.record import encode
from harness.eventlog.turns import Turn
from harness.model import Message
from sandbox.wording import trim

AUTHOR = "model"  # the key in a logged message that names the model which wrote it

_CONTINUE: Message = {"role": "user", "content": "Continue."}
_CUT = "[This turn was cut to fit. read_event_log has each result whole.]"
_QUOTES = {"assistant": "<you>\n{}\n</you>", "user": "<results>\n{}\n</results>"}


def size(turn: Turn, thinking: bool = True) -> int:
    """In bytes, which follow tokens more closely than characters do."""
    texts = [*turn.notes, *(result.output for result in turn.results)]
    if reply := turn.reply:
        texts += [reply.text, *(arguments for *_, arguments in reply.calls)]
        if reply.calls and thinking:  # replayed verbatim, with its reasoning
            texts.append(reply.message.get("reasoning_content", ""))
    lengths = (len(text if text.isascii() else text.encode(errors="replace")) for text in texts)
    return sum(lengths) + 50 * len(turn.results)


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
    """The turn as plain text, cut to about `limit` bytes."""
    if turn.reply:
        said = [turn.reply.text, *(f"{tool} {args}" for _, tool, args in turn.reply.calls)]
    else:
        asked = (result.action for result in turn.results if not result.action.automatic)
        said = [encode({"tool": action.tool, "args": action.args}) for action in asked]
    reply = "\n".join(filter(str.strip, said)) or ("[an empty reply]" if turn.reply else "")
    told = [*map(_told, turn.results), *turn.notes]
    if limit:
        whole = "".join([reply, *told])
        limit = limit * len(whole) // max(1, len(whole.encode(errors="replace")))  # in characters
        reply = trim(reply, limit // 3)
        told = [trim(text, (limit - len(reply)) // len(told)) for text in told] + [_CUT]
    return ([{"role": "assistant", "content": reply}] if reply else []) + _from_user(told)


def quoted(turns: Sequence[Turn], limit: int) -> str:
    """Turns as one text, each cut to about `limit` bytes.

    Their thinking is left out, since it is bound to a prompt that has ended. Without it, some
    providers reject a tool call, so they are no longer messages either.
    """
    told = (retell(turn, limit if size(turn, False) > limit else None) for turn in turns)
    return "\n\n".join(_QUOTES[m["role"]].format(m["content"]) for turn in told for m in turn)


def append(messages: list[Message], *more: Message) -> None:
    """Text from the harness joins the message before it: many templates want turns to alternate."""
    for message in more:
        last = messages[-1]
        if message["role"] != "user":
            messages.append(message)
        elif last["role"] == "assistant":
            messages.append(message if message["content"] else _CONTINUE)
        elif message["content"]:
            messages[-1] = {**last, "content": f"{last['content']}\n\n{message['content']}"}


def _told(result: Acted) -> str:
    return f"[{result.action.title.partition(chr(10))[0][:120]}]\n{result.output}"


def _from_user(texts: list[str]) -> list[Message]:
    return [{"role": "user", "content": "\n\n".join(texts)}] if texts else []
