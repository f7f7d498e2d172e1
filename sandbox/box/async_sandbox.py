"""`AsyncSandbox`: a `Sandbox` for asyncio or trio, whose calls run on worker threads."""

from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import anyio

from sandbox.box.sandbox import Sandbox
from sandbox.workspace import Snapshot
from sandbox.workspace.stage import Audit

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _typed_as(
    method: Callable[Concatenate[Sandbox, _P], None],
) -> Callable[[Callable[..., None]], Callable[Concatenate["AsyncSandbox", _P], None]]:
    return wraps(method, assigned=())


def _coroutine(
    method: Callable[Concatenate[Sandbox, _P], _T],
) -> Callable[Concatenate["AsyncSandbox", _P], Coroutine[Any, Any, _T]]:
    @wraps(method)
    async def call(self: "AsyncSandbox", /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        bound: Callable[_P, _T] = getattr(self.sync, method.__name__)
        return await self._call(partial(bound, *args, **kwargs))

    return call


class AsyncSandbox:
    """A `Sandbox` whose methods are coroutines. It takes the same arguments.

    Cancelling a call kills its command, and leaves the sandbox usable. Cancelling a call that is
    starting the container closes the sandbox. Callbacks are called on a worker thread.
    """

    @_typed_as(Sandbox.__init__)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._wrap(Sandbox(*args, **kwargs))

    run = _coroutine(Sandbox.run)
    run_trusted = _coroutine(Sandbox.run_trusted)
    start_background = _coroutine(Sandbox.start_background)
    check_background = _coroutine(Sandbox.check_background)
    ended_background = _coroutine(Sandbox.ended_background)
    read_file = _coroutine(Sandbox.read_file)
    write_file = _coroutine(Sandbox.write_file)
    delete_file = _coroutine(Sandbox.delete_file)
    list_files = _coroutine(Sandbox.list_files)
    walk = _coroutine(Sandbox.walk)
    sha256 = _coroutine(Sandbox.sha256)
    read_temp = _coroutine(Sandbox.read_temp)
    write_temp = _coroutine(Sandbox.write_temp)
    rescan = _coroutine(Sandbox.rescan)
    restore = _coroutine(Sandbox.restore)
    restart = _coroutine(Sandbox.restart)
    reset_services = _coroutine(Sandbox.reset_services)
    show_history = _coroutine(Sandbox.show_history)
    expect_fresh = _coroutine(Sandbox.expect_fresh)
    patch = _coroutine(Sandbox.patch)
    apply = _coroutine(Sandbox.apply)

    def _wrap(self, sync: Sandbox) -> Self:
        self.sync = sync
        self._turn = anyio.Lock()  # so that a cancelled call stops no command but its own
        self._stopping: Future[None] | None = None
        return self

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> Self:
        try:
            await self._call(self.sync.start)
        except anyio.get_cancelled_exc_class():  # the container may have come up just before
            await self.close()
            raise
        return self

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await _result(_spawn(self.sync.close))
            async with self._turn:  # a call that was under way removes the stage as it ends
                pass

    async def fresh(self, snapshot: Snapshot | str | None = None) -> Self:
        other = await self._call(partial(self.sync.fresh, snapshot))
        return object.__new__(type(self))._wrap(other)

    async def interrupt(self) -> None:
        await _result(_spawn(self.sync.interrupt))

    async def checkpoint(self) -> Audit:
        return await _result(_spawn(self.sync.checkpoint))

    async def send_keys(self, data: bytes) -> None:
        await _result(_spawn(partial(self.sync.send_keys, data)))

    async def resize(self, rows: int, columns: int) -> None:
        await _result(_spawn(partial(self.sync.resize, rows, columns)))

    async def is_alive(self) -> bool:
        return await _result(_spawn(lambda: self.sync.alive))

    @property
    def snapshot(self) -> Snapshot:
        return self.sync.snapshot

    @property
    def left_out(self) -> tuple[str, ...]:
        return self.sync.left_out

    @property
    def background(self) -> dict[int, str]:
        return self.sync.background

    async def _call(self, work: Callable[[], _T]) -> _T:
        async with self._turn:
            if self._stopping and not self._stopping.done():  # its task was cancelled twice
                await _result(self._stopping)
            call = _spawn(work)
            try:
                return await _result(call)
            except anyio.get_cancelled_exc_class():
                self._stopping = _spawn(partial(self._stop, call))
                with anyio.CancelScope(shield=True):
                    await _result(self._stopping)
                raise

    def _stop(self, call: Future[_T]) -> None:
        """End a call. An interrupt that comes before its command is lost, so this repeats."""
        while not call.done():
            if self.sync.starting:
                self.sync.close()
            else:
                self.sync.interrupt()
            wait([call], timeout=0.01)


def _spawn(work: Callable[[], _T]) -> Future[_T]:
    """Start `work` at once, on a thread of its own, so that no cancellation can prevent it."""
    thread = ThreadPoolExecutor(1, "jevbox-async")
    try:
        return thread.submit(work)
    finally:
        thread.shutdown(wait=False)


async def _result(future: Future[_T]) -> _T:
    # With anyio's shared limiter, 40 long commands would hold up every other thread of the host's.
    own = anyio.CapacityLimiter(1)
    return await anyio.to_thread.run_sync(future.result, abandon_on_cancel=True, limiter=own)
