"""Sending a run's spans to an OpenTelemetry collector, if the OTEL_* variables ask for it."""

import logging
import os
import threading
from functools import cache
from typing import TYPE_CHECKING, Any

from harness.eventlog.log import Log
from harness.eventlog.record import Record

if TYPE_CHECKING:
    from harness.insight.exporter import Exporter

_first_use = threading.Lock()


def attach(log: Log[Any]) -> None:
    """Export this log's spans from now on. Attaching twice is the same as once."""
    exporter = current_exporter()
    if exporter and not any(isinstance(listener, _Listener) for listener in log.listeners):
        log.listeners.append(_Listener(log, exporter))


def current_exporter() -> "Exporter | None":
    settings = tuple(sorted(item for item in os.environ.items() if item[0].startswith("OTEL_")))
    with _first_use:
        return _exporter(settings)


@cache
def _exporter(settings: tuple[tuple[str, str], ...]) -> "Exporter | None":
    named = {name.removeprefix("OTEL_"): value.strip().lower() for name, value in settings}
    endpoint = named.get("EXPORTER_OTLP_TRACES_ENDPOINT") or named.get("EXPORTER_OTLP_ENDPOINT")
    listed = named.get("TRACES_EXPORTER") or ("otlp" if endpoint else "")
    kinds = set(listed.replace(",", " ").split()) - {"none"}
    if not kinds or named.get("SDK_DISABLED") == "true":
        return None
    protocol = named.get("EXPORTER_OTLP_TRACES_PROTOCOL") or named.get("EXPORTER_OTLP_PROTOCOL")
    try:
        from harness.insight.exporter import Exporter

        return Exporter(kinds, protocol)
    except ImportError:
        problem = "this needs the `otel` extra: pip install 'jevbox[otel]'"
    except (ValueError, OSError) as error:
        problem = str(error)
    logging.getLogger(__name__).warning("jevbox: no spans will be sent: %s", problem)
    return None


class _Listener:
    def __init__(self, log: Log[Any], exporter: "Exporter") -> None:
        from harness.insight.replay import replayed
        from harness.insight.spans import Spans

        self._exporter = exporter
        self._spans = Spans(log.store, log.run)
        # Whoever wrote the log so far sent the spans that ended. This finds those still open.
        for record, state in replayed(log.store, log.run):
            self._spans.ended_by(record, state)
        wanted = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "")
        self._spans.content = wanted.strip().lower() in ("true", "span_only", "span_and_event")

    def __call__(self, record: Record, state: Any) -> None:
        for span in self._spans.ended_by(record, state):
            self._exporter.send(record.trace_id, span)
