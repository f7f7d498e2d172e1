"""Large stores: one long run, and many runs."""

import os
from contextlib import closing
from pathlib import Path

import harness
from benchmarks.model import scripted
from benchmarks.scale import Costs, commands, pages
from benchmarks.scale.browser import drawn
from benchmarks.service import Service, serving
from benchmarks.timing import Cost, of_call
from harness.eventlog import open_store
from harness.eventlog.log import Log
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import RunRow
from harness.model.scripted import call


def long_run(workspace: Path, events: int) -> Costs:
    """A scripted model's run, cancelled at that many events. Every fifth step writes a new file."""
    _make_run(workspace, 20)  # so that the next one does not pay for importing litellm
    yield "Python: the run itself", _make_run(workspace, events)
    yield from commands(
        *("status last", "log last", "log last --json", "diff last", "explain last"),
        *("watch last", "stats", "report last -o -"),
    )
    run = open_store().find("last").id
    with serving(workspace) as service:
        yield from pages(service, run, "/runs/RUN/state", "/runs/RUN/diff", "/view/runs/RUN")
        yield "HTTP: every page of events", of_call(lambda: _page(service, run), service.pid)
        yield from drawn(service, "the run's page", f"&run={run}", ".row")
    yield "Python: `resume`", of_call(lambda: harness.resume(run).close())


def many_runs(workspace: Path, count: int) -> Costs:
    """Copies of the log of one real run, of 100 events, with a scripted model."""
    _make_run(workspace, 100)
    store = open_store()
    original = store.find("last")
    first, *rest = (record.event for record in store.records(original))
    for _ in range(count - 1):
        row = RunRow.new(original.kind, original.title, None)
        with closing(Log(store, AGENT_RUN, row, first)) as log:
            log.record(*rest)
    yield from commands("runs", "runs -n 0", "status last", "stats", "exec -- true")
    with serving(workspace) as service:
        yield from pages(
            service, original.id, "/runs/RUN/state", "/view/runs", "/view/runs?limit=1000"
        )
        yield from drawn(service, "the list of runs", "", "a[href*='run=']")
    yield "Python: `resume`", of_call(lambda: harness.resume(original.id).close())


def _make_run(workspace: Path, events: int) -> Cost:
    (workspace / "README").write_text("Numbers.\n")
    turns = [
        call("run_command", command=f"seq {n} {n + 200}" + ("" if n % 5 else f" > {n}.txt"))
        for n in range(events)
    ]
    task = {"goal": "Count.", "budget": {"turns": len(turns), "tokens": 10**9}}

    def work() -> None:
        with harness.start(task, workspace=workspace, model="openai/scripted") as run:
            while run.step().seq < events:
                if run.state.resting:
                    raise RuntimeError(f"The run ended early: {run.state.reason}")
            run.cancel()

    with scripted(turns) as calls:
        os.environ["JEV_BASE_URL"] = calls.base_url
        return of_call(work)


def _page(service: Service, run: str) -> None:
    after = 0
    while events := service.get(f"/runs/{run}/events?after={after}").json()["events"]:
        after = events[-1]["seq"]
