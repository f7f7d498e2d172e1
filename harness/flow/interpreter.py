"""The interpreter takes one instance as far as it can go, on the agent loop's executor."""

import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace

from harness.eventlog.executor import Call, Cancelled, Executor, Overdue
from harness.eventlog.log import Log
from harness.eventlog.record import Record
from harness.flow import definition as d
from harness.flow import events as ev
from harness.flow import expressions, questions
from harness.flow.definition import Action, Question, Route
from harness.flow.mailbox import Inbox
from harness.flow.resources import FlowResources, Supervisor
from harness.flow.state import FlowState, Pending
from harness.machine.table import Transition

MAX_MOVES = 500  # in a row, with no outside event between them
GRACE = 60  # seconds for loading the model client, or for stopping a sandbox
POLL = 0.02  # seconds between looks at the inbox, while a verdict is awaited


class Interpreter:
    """Every step is read off the logged state, so an instance continues after a kill."""

    def __init__(
        self, log: Log[FlowState], resources: FlowResources, supervisor: Supervisor
    ) -> None:
        self.log, self.flow = log, log.state.flow
        self._resources, self._supervisor = resources, supervisor
        self.executor = Executor(self.flow.machine, log)
        self._inbox = Inbox(log.store, log.run.id)
        self._asking: set[str] = set()  # in the background
        self._ended = threading.Event()  # set when `run` returns, to stop those questions
        self._moves = 0
        supervisor.observe(log)
        if self.flow.plugins:
            from harness.plugins import watchers

            log.listeners += watchers(resources.hooks)
        log.listeners.append(self._forget_answered)

    @property
    def state(self) -> FlowState:
        return self.log.state

    def run(self) -> None:
        try:
            with self._supervisor.supervising(self.executor):
                while self._step():
                    pass
        except Cancelled:
            self.log.record(ev.Halted("cancelled", "Cancelled."))
        finally:
            self._ended.set()

    def _step(self) -> bool:
        self._collect()
        state = self.state
        if state.halted:
            return False
        self._ask_in_background()
        head = state.queue[0] if state.queue else None
        if self._moves > MAX_MOVES:
            reason = f"It made {MAX_MOVES} moves in a row. Bound the loop with `visits`."
            self.log.record(ev.Halted("error", reason))
        elif state.result:
            self._conclude(state.result)
        elif state.node.work:
            if not self._divert():
                self._work()
        elif state.due and state.due <= (head.at if head else time.time()):
            self._conclude(d.TIMEOUT)
        elif head:
            self._deliver(head)
        elif state.background:
            self._idle()
        else:
            return False
        return True

    def _collect(self) -> None:
        for event in self._inbox.take():
            if not self.log.store.record_with_key(self.log.run, event.key):
                self.log.record(event)
                self._moves = 0

    # Signals.

    def _conclude(self, outcome: str) -> None:
        if not self._route(outcome):  # `flow check` rules this out for a flow from a file
            reason = f"{self.state.phase} has no route for `{outcome}`."
            self.log.record(ev.Halted("error", reason))

    def _divert(self) -> bool:
        """Before a state's work begins, take a verdict or the next event, if it has a route."""
        if self.state.began:
            return False
        queue = self.state.queue
        next_event = next((pending for pending in queue if pending.event), None)
        for pending in queue:
            its_turn = pending is next_event or not pending.event  # only events keep their order
            ready = its_turn and not self._too_early(pending)
            if ready and pending.signal and self._route(pending.signal, pending):
                return True
        return False

    def _deliver(self, pending: Pending) -> None:
        phase, signal = self.state.phase, pending.signal
        if signal is None and self.flow.senses_in(phase):
            return self._sense(pending)
        if self._too_early(pending):
            reason = f"it was sent before {phase} began"
        elif not (signal and self.flow.leaving(phase, signal)):
            reason = f"{phase} has no route for it"
        elif self._route(signal, pending):
            return None
        else:
            reason = f"no route from {phase} passed"
        return self.log.record(ev.Unheeded(pending.id, signal or "text", reason))

    def _too_early(self, pending: Pending) -> bool:
        kind = self.flow.events.get(pending.signal or "")
        return bool(kind and kind.early == "ignore" and pending.at < self.state.since)

    def _route(self, signal: str, pending: Pending | None = None) -> bool:
        """Take the first route that passes, if one does."""
        while True:
            before = self.state.input
            way = self._choose(signal, pending.event if pending else None)
            self._collect()
            if self.state.input == before:  # else an update came while a guard was being asked
                break
        if way is None:
            return False
        taken = (ev.Taken(pending.id, signal),) if pending else ()
        if way.target == d.STAY:
            self.log.record(*taken)
        else:
            self.executor.fire(signal, *taken, holds=lambda transition: transition == way)
            self._moves += 1
        return True

    def _choose(self, signal: str, event: ev.Received | None) -> Transition | None:
        for route in self.flow.leaving(self.state.phase, signal):
            if not self._passes(route, event):
                continue
            if not route.confirm:
                return route.transition()
            question = self.flow.questions[route.confirm]
            self.log.record(judged := self._ask(question, event))
            answer = questions.sure(question, judged)
            if answer is None or answer["verdict"] == "yes":
                return route.transition(doubtful=answer is None)
        return None

    def _passes(self, route: Route, event: ev.Received | None) -> bool:
        if not route.condition:
            return True
        try:
            return expressions.holds(route.condition, self.state.facts(event), self.flow.rules)
        except expressions.Undecidable as error:
            self.log.record(ev.GuardFailed(route.condition, str(error)))
            return False

    # The model.

    def _ask(
        self, question: Question, event: ev.Received | None = None, seconds: float | None = None
    ) -> ev.Judged:
        messages, model = questions.prompt(question, self.state, event), self._resources.model
        seconds = seconds or question.timeout * question.attempts + GRACE

        def ask(call: Call) -> ev.Judged:
            return questions.judge(question, messages, model, call.record, call.abandoned)

        try:
            return self.executor.perform(ask, seconds)
        except Overdue:
            return questions.unusable(question, f"the deadline of {seconds:g} s passed")

    def _sense(self, pending: Pending) -> None:
        sensor = self.flow.questions[d.SENSOR]
        judged = self._ask(sensor, pending.event)
        answer = questions.sure(sensor, judged)
        doubt = d.UNUSABLE if judged.outcome == d.UNUSABLE else d.INSUFFICIENT
        found = answer["event"] if answer else doubt
        signal = found if found in self.flow.events else f"{d.SENSOR}.{found}"
        self.log.record(judged, ev.Sensed(pending.id, signal))

    def _ask_in_background(self) -> None:
        model, post = self._resources.model, self.executor.post

        def ask(question: Question, messages: tuple[d.Json, ...]) -> None:
            try:
                judged = questions.judge(question, messages, model, post, self._ended)
            except Exception as error:  # with no verdict, the instance would never rest
                judged = questions.unusable(question, repr(error))
            post(replace(judged, background=True))

        for name in self.state.background:
            if name not in self._asking:
                question = self.flow.questions[name]
                messages = questions.prompt(question, self.state, None)
                self._asking.add(name)
                threading.Thread(target=ask, args=(question, messages), daemon=True).start()

    def _forget_answered(self, _: Record, state: FlowState) -> None:
        self._asking.intersection_update(state.background)

    def _idle(self) -> None:
        """Wait for a verdict, an outside event or the deadline."""

        def watch(call: Call) -> None:
            while not (self.state.queue or self._inbox or call.abandoned.wait(POLL)):
                pass
            if call.abandoned.is_set():
                raise Cancelled

        with suppress(Overdue):
            self.executor.perform(watch, self.state.due - time.time() if self.state.due else 3600)

    # The work.

    def _work(self) -> None:
        state, node = self.state, self.state.node
        if node.ask:
            self.log.record(self._ask(self.flow.questions[node.ask], seconds=node.deadline))
        elif state.began and not self.flow.actions[state.began].repeatable:
            error = "Its process was stopped, so it may or may not have taken effect."
            self.log.record(ev.ActionEnded(state.began, d.INTERRUPTED, {"error": error}))
        elif name := state.began or node.do or self._chosen(node):
            self.log.record(self._act(self.flow.actions[name]))

    def _chosen(self, node: d.Node) -> str | None:
        try:
            name = expressions.evaluate(node.choose or "", self.state.facts(), self.flow.rules)
            if name in node.allow:
                return str(name)
            reason = f"{self.state.phase} allows only {', '.join(node.allow)}, not {name!r:.100}"
        except expressions.Undecidable as error:
            name, reason = "", str(error)
        self.log.record(ev.ActionRefused(str(name)[:100], reason))
        return None

    def _act(self, action: Action) -> ev.ActionEnded:
        facts, rules = self.state.facts(), self.flow.rules
        try:
            values = {
                k: expressions.evaluate(text, facts, rules) for k, text in action.values.items()
            }
        except expressions.Undecidable as error:
            return ev.ActionEnded(action.name, d.FAILED, {"error": f"It was not started: {error}."})
        self.executor.tick()  # a stop that is already due must not leave the action in doubt
        self.log.record(ev.ActionBegan(action.name, values))
        return self._execute(action, values)

    def _execute(self, action: Action, values: d.Json) -> ev.ActionEnded:
        from harness.flow.actions import Execution

        state, store = self.state, self.log.store
        hooks, observe = self._resources.hooks, self._supervisor.observe
        running: list[Future[None]] = []  # stays empty if the work is cancelled before it starts

        def work(call: Call) -> ev.ActionEnded:
            running.append(done := Future[None]())
            try:
                return Execution(action, values, state, store, hooks, observe, call.abandoned).do()
            finally:
                done.set_result(None)

        try:
            return self.executor.perform(work, state.deadline or 0)
        except Overdue:
            error = f"The deadline of {state.deadline:g} s passed."
            return ev.ActionEnded(action.name, d.TIMEOUT, {"error": error})
        finally:
            if not action.call:  # a plugin's function cannot be stopped, so it is left behind
                wait(running, GRACE)
