"""Making Django's tests run in one process, even with `--parallel`.

Its pool waits for ever for a worker that has died, and cannot pass a traceback back without tblib.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from .activation import around


@around(sys.modules["django.test.runner"].DiscoverRunner, "build_suite")
def _build(real: Callable[..., Any], runner: Any, *arguments: Any, **options: Any) -> Any:
    runner.parallel = min(runner.parallel, 1)
    return real(runner, *arguments, **options)
