"""How a model call can fail."""

from enum import Enum, auto

from sandbox.errors import JevboxError


class ModelError(JevboxError):
    """The model cannot be used, and a retry would not help. Some subclasses are recoverable."""


class ModelTimeout(ModelError):
    """A model call passed its deadline. A reply that comes later is dropped."""


class ModelCancelled(ModelError):
    """The caller cancelled a model call through its `cancel` event."""


class ContextOverflow(ModelError):
    """The prompt is too long. `window` is the model's limit in tokens, if the server named it."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class ToolsUnsupported(ModelError):
    """The server rejects tool definitions; the text protocol will work."""


class Rejected(ModelError):
    """The server rejected the request as invalid."""


class ThinkingRejected(Rejected):
    """The server rejects replayed thinking blocks, because the prompt before them changed."""


class Quirk(Enum):
    """A way in which a server wants its requests to differ from the usual."""

    BUFFERED = auto()  # a gateway does not know the fields that make Claude stream everything
    NO_STREAM = auto()
    NO_STREAM_OPTIONS = auto()
    RESPONSES_API = auto()
    MAX_COMPLETION_TOKENS = auto()


class QuirkFound(Rejected):
    """The server rejected the request, but should take it in another form."""

    def __init__(self, message: str, quirk: Quirk) -> None:
        super().__init__(message)
        self.quirk = quirk


class Transient(ModelError):
    """One attempt failed for a temporary reason. The client retries, and never raises this."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait


class Unreachable(Transient):
    """No connection could be made, which is more often a wrong address than bad luck."""


class StreamError(Exception):
    """The server began with HTTP 200, and then sent this error."""

    def __init__(self, body: bytes) -> None:
        super().__init__()
        self.body = body.decode(errors="replace")


class Malformed(ValueError):
    """A reply cannot be acted on. The message tells the model how to fix it."""


def causes(error: BaseException | None) -> list[BaseException]:
    """`error`, then each exception that led to it."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain
