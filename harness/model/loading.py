"""Import litellm once: late, in the background, offline and quiet."""

import atexit
import importlib
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from harness.model.errors import ModelError
from harness.model.throttle import POLL_SECONDS, sleep

# litellm reads these as it is imported, so they are set for that long only.
_IMPORT_ENV = {
    "LITELLM_MODE": "PRODUCTION",  # or it loads the nearest .env, which may be the workspace's
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it downloads its price table
    "LITELLM_ANTHROPIC_BETA_HEADERS_URL": "",  # with no URL, it uses its own copy of that table
}
# Two threads that enter a package with circular imports can each see it half imported. Both litellm
# and the rest of jevbox use these, so they are imported before there is a second thread.
_SHARED = ("asyncio", "pydantic.main", "pydantic.type_adapter", "yaml")

_lock = threading.Lock()


class _Importer(threading.Thread):
    litellm: Any = None
    error: Exception | None = None

    def run(self) -> None:
        try:
            with _environment(_IMPORT_ENV):
                self.litellm = _import()
        except Exception as error:
            self.error = error

    def abandon(self) -> None:
        """End the thread at its next import: Python may abort if it exits around native code."""
        if self.is_alive():
            sys.meta_path.insert(0, self)
            self.join(5)

    def find_spec(self, *_: object, **__: object) -> None:
        if threading.current_thread() is self:
            raise SystemExit


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


def _import() -> Any:
    # httpx's command line would import click, rich and pygments while another thread does.
    modules: dict[str, Any] = sys.modules
    if "httpx" not in modules:
        modules["httpx._main"] = None
        importlib.import_module("httpx")
        del modules["httpx._main"]
    litellm: Any = importlib.import_module("litellm")
    litellm.suppress_debug_info = True  # banners on stdout
    litellm.disable_hf_tokenizer_download = True
    return litellm


@cache
def _importer() -> _Importer:
    for name in _SHARED:
        importlib.import_module(name)
    importer = _Importer(name="import-litellm", daemon=True)
    importer.start()
    atexit.register(importer.abandon)
    return importer


def warm_up() -> None:
    """Start importing litellm in the background, in parallel with other start-up work."""
    with _lock:
        _importer()


def load(cancel: threading.Event | None = None) -> Any:
    """The litellm module, once it is ready."""
    warm_up()
    importer = _importer()
    while importer.is_alive():
        sleep(0, cancel)
        importer.join(POLL_SECONDS)
    if importer.litellm is None:
        raise ModelError(f"litellm cannot be imported ({importer.error!r}); reinstall jevbox")
    return importer.litellm


@cache
def load_tokenizer() -> None:
    """Have litellm load its tokenizer (0.2 s) now, and undo the variable that this makes it set."""
    litellm = load()
    with _lock, _environment({"TIKTOKEN_CACHE_DIR": ""}):
        litellm.encode(text="")
