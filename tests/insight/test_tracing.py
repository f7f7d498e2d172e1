import json
import os
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.insight import tracing
from harness.model.scripted import ScriptedServer
from harness.runs.control import open_log
from tests.insight.logs import Writer, agent_log, flow_in_review
from tests.rig import FINISH, FIX, VERIFY, jevbox, task_file, until, write

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.service = facts(resource.resource)["service.name"]
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.server.answering.wait()
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.spans, server.status, server.answering = [], 200, threading.Event()
        server.answering.set()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        # Nothing may still be sending once the port is free for another test.
        server.answering.set()
        monkeypatch.setattr("harness.insight.exporter.PATIENCE_AT_EXIT", 120)
        if exporter := tracing.current_exporter():
            exporter.close()
        tracing._exporter.cache_clear()
        server.shutdown()


def facts(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def arrived(collector, stretches=1):
    """The spans by name. One that covers a stretch of work is sent after all that it holds."""
    until(lambda: sum(span.name.startswith("invoke_") for span in collector.spans) == stretches)
    return {span.name: span for span in collector.spans}


def assert_one_tree(spans):
    ids = {span.span_id for span in spans}
    assert len(ids) == len(spans)
    assert [span.parent_span_id for span in spans if span.parent_span_id not in ids] == [b""]
    assert len({span.trace_id for span in spans}) == 1


def test_a_real_run_arrives_as_one_tree_under_its_trace_id(project, tmp_path, collector):
    with ScriptedServer([FIX, FINISH]) as server:
        result = json.loads(jevbox("run", task_file(tmp_path, project, server), "--json").stdout)
    named = arrived(collector)
    assert_one_tree(collector.spans)
    root, chat = named["invoke_agent jevbox"], named["chat scripted"]
    assert (root.trace_id.hex(), collector.service) == (result["trace_id"], "jevbox")
    assert facts(root)["jevbox.outcome"] == "verified"
    assert chat.parent_span_id == named["state THINKING"].span_id
    assert (chat.kind, facts(chat)["gen_ai.provider.name"]) == (chat.SPAN_KIND_CLIENT, "openai")
    assert named["execute_tool edit_file"].parent_span_id == named["state ACTING"].span_id
    tokens = sum(facts(span).get("gen_ai.usage.input_tokens", 0) for span in collector.spans)
    assert tokens == result["usage"]["prompt_tokens"]
    sent = b"".join(span.SerializeToString() for span in collector.spans)
    assert b"a + b" not in sent
    assert b"Make add() add" not in sent


def test_prompts_are_sent_on_request_and_every_name_is_the_conventions_own(collector, monkeypatch):
    monkeypatch.setenv(CAPTURE, "true")
    with agent_log(tracing.attach) as run:
        tracing.attach(run.log)
        run.turn(status="refused", output="not UTF-8: \udcff")
        run.stop("failed")
    flow_in_review(opened=tracing.attach)
    named = arrived(collector, 2)
    chat, _ = (facts(span) for span in collector.spans if span.name == "chat scripted")
    asked = json.loads(chat["gen_ai.input.messages"])[1]
    assert asked == {"role": "user", "parts": [{"type": "text", "content": "Turn 1"}]}
    assert facts(named["execute_tool run_command"])["error.type"] == "refused"
    used = {name for span in collector.spans for name in facts(span) if name.startswith("gen_ai")}
    assert used <= {v for v in vars(gen_ai_attributes).values() if isinstance(v, str)}


def test_a_run_that_is_killed_stopped_and_resumed_stays_one_tree(collector):
    with agent_log(tracing.attach) as run:
        run.begin()  # and its process dies
    for outcome in ("failed", "verified"):
        with closing(open_store()) as store, closing(open_log(store, run.id)) as log:
            tracing.attach(log)
            Writer(log).fire("restart", ev.Resumed(True))
            Writer(log).stop(outcome)
    assert "state ACTING" in arrived(collector, 2)
    assert_one_tree(collector.spans)


def test_an_instance_of_a_flow_is_a_workflow_span(collector):
    flow_in_review(opened=tracing.attach)
    named = arrived(collector)
    assert_one_tree(collector.spans)
    assert named["chat scripted"].parent_span_id == named["state SCORING"].span_id
    assert facts(named["invoke_workflow orders"])["jevbox.outcome"] == "waiting"


FIX_AND_APPLY = """
workspace: project
actions: {{make: {action}, land: {{apply: make}}}}
states:
  MAKE: {{do: make, deadline: 4m, on: {{succeeded: LAND, "failed, timeout": BAD}}}}
  LAND: {{do: land, deadline: 4m, on: {{succeeded: DONE, "failed, timeout": BAD}}}}
  DONE: {{final: true}}
  BAD: {{final: true}}
"""


@pytest.mark.parametrize("action", ["{task: task.yaml}", f"{{fix: {VERIFY}}}"], ids=["task", "fix"])
def test_a_run_that_a_workflow_starts_has_its_own_trace(project, tmp_path, collector, action):
    task = f"goal: Make add() add.\nverify: {VERIFY}\n"
    write(tmp_path, {"task.yaml": task, "flow.yaml": FIX_AND_APPLY.format(action=action)})
    with ScriptedServer([FIX, FINISH]) as server:
        env = {"JEV_MODEL": "scripted", "JEV_BASE_URL": server.base_url}
        shown = json.loads(jevbox("flow", "run", tmp_path / "flow.yaml", "--json", env=env).stdout)
    named = arrived(collector, 2)
    root = named["invoke_agent jevbox"]
    assert shown["state"] == "DONE"
    assert facts(root)["gen_ai.conversation.id"] == shown["results"]["make"]["run_id"]
    assert facts(root)["jevbox.outcome"] == "verified"
    assert named["execute_tool edit_file"].trace_id == root.trace_id
    assert named["execute_tool land"].trace_id.hex() == shown["trace_id"]
    assert_one_tree([span for span in collector.spans if span.trace_id == root.trace_id])


def test_a_silent_collector_holds_up_neither_the_run_nor_the_exit(collector, monkeypatch, caplog):
    monkeypatch.setattr("harness.insight.exporter.PATIENCE_AT_EXIT", 0.05)
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
    collector.answering.clear()
    with agent_log(tracing.attach) as run:
        until(lambda: collector.spans)  # so the exporter is now stuck on its first span
        run.turn()
        run.stop("verified")
    tracing.current_exporter().close()
    assert len(collector.spans) == 1
    assert "did not answer in time" in caplog.text


def test_a_collector_that_refuses_spans_costs_one_warning(collector, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
    collector.status = 401
    with agent_log(tracing.attach) as run:
        run.stop("verified")
    arrived(collector)
    assert caplog.text.count("jevbox: some spans were not sent") == 1


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", ""),
        ("OTEL_SDK_DISABLED", "TRUE", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_TRACES_EXPORTER", "zipkin", "may be otlp or console"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "must be http/protobuf"),
    ],
)
def test_tracing_is_off_unless_it_can_work(collector, monkeypatch, caplog, name, value, warning):
    monkeypatch.setenv(name, value)
    with agent_log(tracing.attach) as run:
        assert run.log.listeners == []
    assert warning in caplog.text if warning else "no spans" not in caplog.text
