"""Building a shell syntax tree from the scanner's tokens.

bashlex matches up compound commands, and sees only placeholders, keywords and operators. Its
import builds parser tables, so text with no compound command, which is most, does without it.
"""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sandbox.shell.syntax import Chain, Command, Compound, Pipeline, Script, ShellError, check_depth

OPENERS = frozenset(("(", "{", "if", "while", "until"))
CLOSERS = frozenset((")", "}", "fi", "done"))
MAX_TOKENS = 4_000


class Keyword(NamedTuple):
    text: str
    compound: Compound  # an opener's is filled in with its sections


Token = Command | Keyword | str
_Item = Command | Compound | str

_BASHLEX = threading.Lock()  # its parsers share state


def arrange(tokens: Sequence[Token]) -> Script:
    if len(tokens) > MAX_TOKENS:
        raise ShellError(f"it has more than {MAX_TOKENS:,} commands and operators")
    flat = [token for token in tokens if not isinstance(token, Keyword)]
    if len(flat) == len(tokens):
        return _link(flat)
    skeleton = _skeleton(tokens)
    with _BASHLEX:
        import bashlex

        try:
            trees = bashlex.parse(skeleton)
        except Exception as error:  # on bad input it raises more than its own ParsingError
            raise ShellError("its keywords, brackets and operators do not fit together") from error
    # The tree's leaves are the tokens, in order. One left over would be a command never judged.
    if sum(_leaves(tree) for tree in trees) != len(tokens):
        raise ShellError("a `;` or a new line is missing between two commands")
    remaining = iter(tokens)
    return _link([item for tree in trees for item in _items(tree, remaining)])


def _skeleton(tokens: Sequence[Token]) -> str:
    """The keywords and operators, with `c` for each simple command."""
    words, depth = [], 0
    for token in tokens:
        if isinstance(token, Keyword):
            depth += (token.text in OPENERS) - (token.text in CLOSERS)
            check_depth(depth)
            words.append(token.text)
        else:
            words.append("c" if isinstance(token, Command) else token)
    return " ".join(words)


def _children(node: Any) -> list[Any]:
    if node.kind == "command":
        return []
    children = list(getattr(node, "parts", None) or getattr(node, "list", []))
    # bashlex leaves a second `elif`, and all that follows it, inside a keyword's text.
    for at, child in enumerate(children):
        if child.kind == "reservedword" and isinstance(child.word, list):
            children[at : at + 1] = child.word
    return children


def _leaves(node: Any) -> int:
    return sum(map(_leaves, _children(node))) or 1


def _items(node: Any, tokens: Iterator[Any]) -> list[_Item]:
    if not (children := _children(node)):
        return [next(tokens)]
    if children[0].kind != "reservedword":
        return [item for child in children for item in _items(child, tokens)]
    sections: list[tuple[Keyword, list[_Item]]] = []
    for child in children:
        if child.kind == "reservedword":
            sections.append((next(tokens), []))
        else:
            sections[-1][1].extend(_items(child, tokens))
    compound = sections[0][0].compound
    compound.sections = [(keyword.text, _link(items)) for keyword, items in sections[:-1]]
    return [compound]


def _link(items: Sequence[_Item]) -> Script:
    chains: list[Chain] = []
    pipelines: list[Pipeline] = []
    operator: str | None = ";"  # None straight after a command
    for item in items:
        if isinstance(item, str):
            if operator or item not in (";", "&", "|", "&&", "||"):
                raise ShellError(f"`{item}` is out of place")
            if item in (";", "&"):
                chains.append(Chain(pipelines, item == "&"))
                pipelines = []
            operator = item
            continue
        if not operator:
            raise ShellError("a `;` or a new line is missing between two commands")
        if operator == "|":
            pipelines[-1].stages.append(item)
        else:
            pipelines.append(Pipeline(operator if pipelines else "", [item]))
        operator = None
    if operator and pipelines:
        raise ShellError(f"a command is missing after `{operator}`")
    return (*chains, Chain(pipelines, False)) if pipelines else tuple(chains)
