"""A request, a reply and an error, as the parts of a gateway pass them to each other."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

PLACEHOLDER = "kept-on-the-host"  # for tools that send no request unless they have a token


@dataclass(frozen=True)
class Request:
    method: str
    target: str  # the path and the query, as they were written
    headers: dict[str, str]  # by names in lower case
    body: bytes = b""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


@dataclass(frozen=True)
class Reply:
    status: int
    headers: list[tuple[str, str]]  # with names in lower case
    body: Iterator[bytes]
    cut: Callable[[], None] = lambda: None  # ends the body early, from any thread


class GatewayError(Exception):
    """The gateway answers a request itself, with this message."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.FORBIDDEN) -> None:
        super().__init__(message)
        self.status = status


class UpstreamError(GatewayError):
    """The request was allowed, but no usable reply came."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message, HTTPStatus.BAD_GATEWAY)
        self.sent = sent


def printable(text: str, most: int) -> str:
    """A client's or a server's text, made fit for a log and a terminal."""
    return re.sub(r"[^ -~]", "?", text[:most])
