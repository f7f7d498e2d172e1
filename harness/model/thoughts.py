"""Recognise reasoning that a server left in a reply. It holds drafts, so it is never acted on."""

import re

from harness.model.errors import Malformed

_NAMES = (
    r"(?i:(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|reflection|analysis"
    r"|scratch_?pad|(?:inner|internal)_monologue))"
)
_START = (
    rf"<(?P<tag>{_NAMES})(?: [^<>\n]{{0,80}})?>|<\|think\|>|\[THINK\]|◁think▷"
    r"|<\|(?:START_THINKING|begin_of_thought)\|>|<\|channel>thought"
    r"|<\|channel\|>analysis\s?<\|message\|>|\Aanalysis(?=[A-Z])"
    r"|\AHere (?:is my thought process|are my reasoning steps):|\AThinking\.\.\.(?=\n)"
)
# Servers that drop special tokens leave gpt-oss's channel names run together with the role.
_END = (
    rf"</(?P<closed>{_NAMES})>|<\|/think\|>|\[/THINK\]|◁/think▷"
    r"|<\|(?:END_THINKING|end_of_thought)\|>|<channel\|>|\[BEGIN FINAL RESPONSE\]"
    r"|<\|end\|>(?=\s?<\|(?:start|channel)\|>)|<\|channel\|>final[^\n{]{0,30}?<\|message\|>"
    r"|assistantfinal|assistant(?=commentary)|^Here is my response:|^\.\.\.done thinking\."
)
TAG = re.compile(rf"(?:(?P<start>{_START})|(?P<end>{_END}))(?!`(?!``))", re.M)
_TAG_OR_STRING = re.compile(
    rf"""\\.|"(?:[^"\\\n]|\\.)*+"|(?<!\w)'[^'\n]*+'|`[^`\n]++`|{TAG.pattern}""", re.M
)


def end_of(text: str, opening: re.Match[str]) -> int:
    """Where the reasoning that `opening` starts is over. Only a tag of the same name ends it."""
    name = (opening["tag"] or "").lower()
    for found in TAG.finditer(text, opening.end()):
        if found["end"] and (found["closed"] or "").lower() == name:
            return found.end()
    raise Malformed(
        "Your reasoning never ended, so nothing in it was done. Think less, close it, and then "
        "send the action. To mention such a tag, put it in `backticks`."
    )


def unopened_end(text: str, start: int = 0) -> int | None:
    """The end of the first tag, outside strings, if it closes reasoning that nothing opened.

    Many chat templates open the reasoning in the prompt, so that the reply only closes it.
    """
    tags = (one for one in _TAG_OR_STRING.finditer(text, start) if one["start"] or one["end"])
    first = next(tags, None)
    return first.end() if first and first["end"] else None


def without_thoughts(text: str) -> str:
    """Drop the reasoning that `text` begins with."""
    text = text.lstrip()
    if (opening := TAG.match(text)) and opening["start"]:
        text = text[end_of(text, opening) :]
    return text[unopened_end(text) or 0 :]
