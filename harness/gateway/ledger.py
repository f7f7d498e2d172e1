"""Pricing and reporting each reply's usage, in order, off the thread that streams it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.gateway import prices
from harness.gateway.meter import Tokens


@dataclass(frozen=True)
class Metered:
    """What one reply used."""

    model: str
    prompt_tokens: int  # cached ones included
    completion_tokens: int
    cached_tokens: int
    cost: float | None  # US dollars; None when the price is unknown
    estimated: bool
    seconds: float


class Ledger:
    def __init__(self, home: Path, on_usage: Callable[[Metered], None]) -> None:
        self._home, self._on_usage = home, on_usage
        self._worker = ThreadPoolExecutor(1, "jevbox-usage")
        self._lock = threading.Lock()
        self._prices: Future[prices.Prices] | None = None
        self._last: Future[None] | None = None
        self._failure: str | None = None

    def prepare(self) -> Future[prices.Prices]:
        """Start loading the prices, if that has not been done."""
        with self._lock:
            self._prices = self._prices or self._worker.submit(prices.load, self._home)
            return self._prices

    def add(self, models: tuple[str, ...], tokens: Tokens, seconds: float) -> None:
        """The first of `models` that has a price is the one reported."""
        table = self.prepare()
        with self._lock:
            self._last = self._worker.submit(self._report, table, models, tokens, seconds)

    def settle(self) -> str | None:
        """Wait until all that was added is reported. Says why, if some of it could not be."""
        if last := self._last:
            last.result()
        return self._failure

    def close(self) -> None:
        self._worker.shutdown()

    def _report(
        self, table: Future[prices.Prices], models: tuple[str, ...], tokens: Tokens, seconds: float
    ) -> None:
        try:
            known = table.result()
            model = next((name for name in models if name in known), models[0])
            cost = tokens.cost or (prices.cost(known[model], tokens) if model in known else None)
            counts = tokens.prompt, tokens.completion, tokens.cache_read
            self._on_usage(Metered(model, *counts, cost, tokens.estimated, seconds))
        except Exception as error:  # a budget that cannot be kept must not be passed
            self._failure = f"an earlier reply could not be counted: {error}"
