"""Logs written event by event, for tests of what reads them. No container or model is involved."""

import json
from contextlib import closing, contextmanager
from dataclasses import replace

from harness.eventlog import events as ev
from harness.eventlog import open_store
from harness.eventlog.executor import Executor
from harness.eventlog.log import Log
from harness.eventlog.outcome import Outcome
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import RunRow
from harness.flow import events as fl
from harness.flow.definition import EventType, Flow, Node, Question, Route
from harness.flow.state import FLOW_RUN
from harness.machine.agent import AGENT
from harness.task.definition import Agent, Task
from sandbox import Policy
from sandbox.workspace import Snapshot, Store
from sandbox.workspace.snapshot import PLAIN, Content
from tests.rig import write

HOSTILE = "</script><script>window.ran=1</script><img src=x onerror='window.ran=1'>[bold]\x1b[2J"
SYSTEM = {"role": "system", "content": "The rules. " * 500}
TASK = Task("sample", "Fix it.", "/nowhere", "{}", model={"name": "scripted"})
FLOW = Flow(
    "orders",
    {},
    {"SCORING": Node(ask="risk", deadline=60), "REVIEW": Node(deadline=3600)}
    | {"CONFIRMED": Node(final=True), "EXPIRED": Node(final=True)},
    (
        Route("SCORING", "answered", "REVIEW"),
        Route("REVIEW", "approve", "CONFIRMED"),
        Route("REVIEW", "timeout", "EXPIRED"),
    ),
    {},
    {"risk": Question("risk", "worker", "How risky?", {}, (), 10, 1)},
    {},
    {"approve": EventType("A person agrees.", {"type": "object", "properties": {}})},
    {"name": "scripted"},
)


class Writer:
    def __init__(self, log):
        self.log, self.id = log, log.run.id
        self.fire = Executor(AGENT, log).fire

    def reply(self, cost=0.01, seconds=1.0, text="Thinking it over."):
        prompt = (SYSTEM, {"role": "user", "content": f"Turn {self.log.state.usage.turns + 1}"})
        self.log.record(ev.Asked(tuple(map(self.log.keep, prompt)), None, {}, 0))
        message = {"role": "assistant", "content": text}
        self.fire("replied", ev.Replied(text, (), message, False, 100, 10, False, cost, seconds))

    def begin(self, command="ls", **reply):
        self.reply(**reply)
        action = ev.Action(f"{self.log.state.seq}.1", "run_command", {"command": command})
        self.fire("allowed", ev.Proposed((action,)), ev.Intended(action.id, "ls"))
        return action

    def end(self, status="ok", output="fine", *also):
        action = self.log.state.pending[0]
        acted = ev.Acted(action, ev.Status(status), output, action.id, rule="ls")
        self.fire("acted", *also, acted if acted.ok else replace(acted, problem=output))
        self.fire("think")

    def turn(self, command="ls", status="ok", output="fine", **reply):
        self.begin(command, **reply)
        self.end(status, output)

    def stop(self, outcome, reason="That is all."):
        stopped = ev.Stopped(Outcome(outcome), reason)
        if outcome == "verified":
            self.fire("restart")
            return self.fire("passed", stopped)
        return self.fire("fail" if outcome in ("failed", "error") else "wait", stopped)


class AgentWriter(Writer):
    """For an agent in the sandbox."""

    def hook(self, tool, refusal="", **args):
        action = ev.Action(f"h{self.log.state.seq}", tool, args)
        status = ev.Status.REFUSED if refusal else ev.Status.OK
        self.log.record(ev.Hooked(action, status, refusal, "", problem=refusal))

    def call(self, command, refusal=""):
        self.hook("run_command", refusal, command=command)

    def undo(self, path):
        action = ev.Action("audit", "audit", {})
        self.log.record(ev.Hooked(action, ev.Status.FAILED, "", "", reverted={path: "protected"}))

    def meter(self, model="claude-large", completion_tokens=50):
        self.log.record(ev.Metered(model, 1000, completion_tokens, 400, 0.25, False, 2))

    def ask(self, address):
        action = ev.Action(f"h{self.log.state.seq}", "connect", {"address": address})
        self.log.record(ev.ApprovalAsked(action, "It is not listed.", None))
        return action

    def edit(self, folder, text):
        files = Store()
        if not self.log.state.baseline:
            baseline = files.capture(write(folder, {"calc.py": "a - b\n"}), Policy.default())
            self.log.record(ev.Staged(baseline.id, ""))
        content = files.keep(Content(f"{text}\n".encode(), PLAIN))
        self.log.record(ev.Changed(files.save(Snapshot({"calc.py": content}))))


@contextmanager
def agent_at_work(name="claude", source=None, **task):
    """A run whose agent works in the sandbox, until the block ends."""
    with agent_log(driver="agent", agent=Agent({"name": name, "source": source}), **task) as run:
        action = ev.Action("1.0", "run_agent", {"prompt": "Fix it."}, automatic=True)
        run.fire("replied", ev.Proposed((action,)))
        run.fire("allowed", ev.Intended(action.id, None))
        yield AgentWriter(run.log)


@contextmanager
def agent_log(opened=lambda log: None, key=None, **task):
    """A run in THINKING, which is live until the block ends."""
    created = ev.Created(replace(TASK, **task))
    with closing(open_store()) as store:
        row = RunRow.new("agent", created.task.task_id, key)
        with closing(Log(store, AGENT_RUN, row, created)) as log:
            opened(log)
            writer = Writer(log)
            writer.fire("start")
            writer.fire("think")
            yield writer


def flow_in_review(score=0.6, deadline=None, opened=lambda log: None):
    """The id of an instance that was scored and now waits."""
    with closing(open_store()) as store:
        started = fl.FlowStarted(FLOW, {"notes": HOSTILE})
        with closing(Log(store, FLOW_RUN, RunRow.new("flow", FLOW.name), started)) as log:
            opened(log)
            answer = {"score": score}
            log.record(fl.Consulted("worker", "risk", ({"role": "user", "content": "Risky?"},), {}))
            judged = fl.Judged("worker", "risk", "answered", answer, answer, {"score": (0.55,)})
            log.record(replace(judged, reply=json.dumps(answer), seconds=2))
            Executor(FLOW.machine, log).fire("answered", deadline=deadline)
            return log.run.id
