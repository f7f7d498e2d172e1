"""Ray: it places each run on a node, and places it again when that node is lost.

A Ray task cannot call its driver, so both talk through one actor, which lives on the driver's node.
"""

import asyncio
import itertools
import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import chdir, closing, contextmanager, suppress
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from harness.batch import worker
from harness.batch.remote_run import RemoteRun, execute
from harness.batch.scheduler import Batch
from harness.runs.run import ActiveRun
from sandbox.errors import EngineError, InputError

RETRIES = 3  # for each run, after its worker or its node died
_MANY = 100_000  # questions at once; in effect, no limit
_PATIENCE = 600  # seconds for the driver's answer, which may hold a whole baseline

Question = tuple[int, str, str, tuple[Any, ...]]  # number, run, a `RemoteRun` method, its arguments


class Relay:
    """Holds each worker's question until the driver has answered it."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._questions: asyncio.Queue[Question] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[Any]] = {}

    async def ask(self, run_id: str, method: str, arguments: tuple[Any, ...]) -> Any:
        number = next(self._numbers)
        self._answers[number] = answer = asyncio.get_running_loop().create_future()
        self._questions.put_nowait((number, run_id, method, arguments))
        return await answer

    async def listen(self) -> list[Question]:
        first = await self._questions.get()
        return [first, *(self._questions.get_nowait() for _ in range(self._questions.qsize()))]

    async def answer(self, number: int, value: Any, failure: str | None) -> None:
        self._answers.pop(number).set_result((value, failure))


class _Coordinator:
    """A run's `RemoteRun`, as a worker reaches it."""

    def __init__(self, relay: Any, run_id: str) -> None:
        self._relay, self._run_id = relay, run_id

    def __getattr__(self, method: str) -> Any:
        return partial(self._ask, method)

    def _ask(self, method: str, *arguments: object) -> object:
        # In `ray.get` a task lends out its CPUs, and the node would take on more than it should.
        asked = self._relay.ask.remote(self._run_id, method, arguments).future()
        value, failure = asked.result(_PATIENCE)
        if failure:
            raise EngineError(failure)
        return value


def _work(relay: Any, run_id: str) -> None:
    worker.work(_Coordinator(relay, run_id))


class Cluster:
    def __init__(self, cpus_per_run: float) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        relay = ray.remote(num_cpus=0, max_concurrency=_MANY, scheduling_strategy=here)(Relay)
        self._relay = relay.remote()
        self._task = ray.remote(num_cpus=cpus_per_run, max_retries=RETRIES)(_work)
        self._remotes: dict[str, RemoteRun] = {}
        self._submitting = threading.Lock()
        self._listener = threading.Thread(target=self._listen, name="jevbox-relay", daemon=True)
        self._listener.start()

    @property
    def cpus(self) -> int:
        return int(ray.cluster_resources().get("CPU", 0))

    def execute(self, run: ActiveRun, batch: Batch) -> None:
        """The `Execute` of a batch on this cluster."""
        submitted = []

        def dispatch(remote: RemoteRun) -> Future[Any]:
            self._remotes[run.id] = remote
            with self._submitting:
                task = self._task.options(name=f"jevbox {run.id}").remote(self._relay, run.id)
            submitted.append(task)
            return cast(Future[Any], task.future())

        try:
            execute(run, batch, dispatch)
        finally:
            self._remotes.pop(run.id, None)
            for task in submitted:
                # It may still be waiting for a node. Its open questions are left to be answered.
                ray.cancel(task, force=True, recursive=False)

    def close(self) -> None:
        """No thread may use Ray after its shutdown: Ray would start a cluster for it."""
        ray.kill(self._relay)
        self._listener.join()

    def _listen(self) -> None:
        # An answer may wait for a slot, so each needs a thread. They are made only as needed.
        with ThreadPoolExecutor(_MANY) as threads, suppress(RayError):  # until the relay is gone
            while True:
                for question in self._relay.listen.remote().future().result():
                    threads.submit(self._answer, *question)

    def _answer(self, number: int, run_id: str, method: str, arguments: tuple[Any, ...]) -> None:
        value, failure = None, None
        try:
            value = getattr(self._remotes[run_id], method)(*arguments)
        except Exception as error:
            logging.getLogger(__name__).debug("No answer for a worker", exc_info=error)
            failure = f"The driver could not answer: {error!r}"
        self._relay.answer.remote(number, value, failure)


@contextmanager
def connected(address: str, cpus_per_run: float) -> Iterator[Cluster]:
    """Join a cluster that is running. Starting one would make Ray look up cloud metadata."""
    _check(_found() if address == "auto" else address)
    if not 0.001 <= cpus_per_run <= 1000:
        raise InputError(f"--ray-cpus takes a number from 0.001 to 1000, not {cpus_per_run:g}.")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray would print among the results. For its own notices it has no public switch.
    ray._private.worker._worker_logs_enabled = False
    # The current folder may be a checkout. Ray would put it first on each worker's import path,
    # and under `uv run` would upload it, hidden files and all.
    ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    try:
        with chdir(sys.prefix):
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (RayError, OSError, RuntimeError, ValueError) as error:
        raise EngineError(f"Cannot join the Ray cluster at {address}: {error}") from error
    try:
        with closing(Cluster(cpus_per_run)) as cluster:
            yield cluster
    finally:
        ray.shutdown()


def _found() -> str:
    """What Ray takes `auto` to mean. A cluster that was killed leaves its address behind."""
    try:
        return str(ray._private.services.get_ray_address_from_environment("auto", None))
    except OSError as error:
        raise EngineError(
            "No Ray cluster is running on this machine. Start one with `ray start --head`."
        ) from error


def _check(address: str) -> None:
    """Ray starts a cluster for some addresses, and tries a dead one for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port) or "/" in address:
        raise InputError(
            f"--ray and RAY_ADDRESS take HOST:PORT of a running cluster's head, or `auto`, "
            f"not {address!r}. Start one with `ray start --head`."
        )
    try:
        socket.create_connection((host, port), timeout=10).close()
    except (OSError, UnicodeError) as error:
        raise EngineError(f"No Ray cluster answers at {address} ({error}).") from error
