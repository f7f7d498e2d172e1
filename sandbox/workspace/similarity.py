"""How much content files share, for telling where a file was moved or copied from."""

from collections import Counter, defaultdict
from collections.abc import Set

HEAD = 1 << 20
"""Of each file, this many bytes are compared."""
_SHORT = 1 << 10
_COMMON = 50  # a piece that more files share than this says nothing of where any came from


def lines(data: bytes) -> set[bytes]:
    return {line.strip() for line in data[:HEAD].splitlines()} - {b""}


def fragments(data: bytes) -> set[bytes]:
    """Four-byte pieces of a short file, in which one edit can touch every line."""
    return {data[at : at + 4] for at in range(len(data) - 3)} if len(data) <= _SHORT else set()


def weight(pieces: Set[bytes]) -> int:
    return sum(map(len, pieces))


class Index:
    """Files, by the pieces that they hold."""

    def __init__(self) -> None:
        self._holders: dict[bytes, list[str]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._holders)

    def add(self, path: str, pieces: Set[bytes]) -> None:
        for piece in pieces:
            self._holders[piece].append(path)

    def shared(self, pieces: Set[bytes]) -> Counter[str]:
        """For each file that holds some of `pieces`, their weight."""
        shared = Counter[str]()
        for piece in pieces:
            if len(holders := self._holders.get(piece, ())) <= _COMMON:
                for path in holders:
                    shared[path] += len(piece)
        return shared
