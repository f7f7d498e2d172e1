"""How a model call can fail."""

from sandbox.errors import JevboxError


class ModelError(JevboxError):
    """The model cannot be used, and asking again now would not help. Subclasses are milder."""


class ModelTimeout(ModelError):
    """The deadline passed. A reply that comes later is dropped."""


class ModelCancelled(ModelError):
    """The caller's `cancel` event was set."""


class ContextOverflow(ModelError):
    """The prompt is too long. `window` is the model's limit in tokens, if the server named it."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class ToolsUnsupported(ModelError):
    """The server rejects tool definitions; the text protocol will work."""


class Rejected(ModelError):
    """The server found fault with the request itself."""


class StaleThinking(Rejected):
    """The server will not take its earlier thinking back, because the prompt before it changed."""


class Transient(ModelError):
    """One attempt failed in a way that may pass. The client retries these and raises none."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait


class Unreachable(Transient):
    """No connection could be made, which is more often a wrong address than bad luck."""


class Malformed(ValueError):
    """A reply cannot be acted on. The message tells the model how to mend it."""


def causes(error: BaseException | None) -> list[BaseException]:
    """`error`, then each exception that led to it."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return chain
