"""Commands that make sense of runs: `watch`, `explain`, `stats`, `report`."""

import os
import time
from contextlib import suppress
from pathlib import Path

import click

from harness.cli import progress
from harness.cli.flow import fire_deadline
from harness.cli.options import json_option, model_option, run_argument
from harness.cli.output import emit, line, note, say
from harness.eventlog import open_store
from harness.eventlog.store import EventStore, RunRow
from harness.insight import explanation
from harness.insight.formatting import duration
from harness.insight.replay import FOLDS, AnyState, followed, hooked_calls, standing, state_of
from harness.insight.stats import compare
from harness.insight.stats_text import tables
from sandbox.errors import InputError, JevboxError

_BACKLOG = 200  # events that `watch` shows from before it began


@click.command()
@run_argument
def watch(name: str) -> None:
    """Follow a run live, until no process is working on it. Ctrl-C leaves the run alone."""
    store = open_store()
    run = store.find(name)
    state = state_of(store, run, max(1, state_of(store, run).seq - _BACKLOG))
    with suppress(KeyboardInterrupt), progress.display(state) as show:
        for record in followed(store, run, state.seq):
            show(record, state := FOLDS[run.kind].advance(store, run, state, record))
    live = store.is_live(run.id)
    found = explanation.explain(state, live, hooked_calls(store, state))
    _print_explanation(run, state, live, found)


@click.command()
@run_argument
@model_option
@click.option("--no-model", is_flag=True, help="Ask no model, even if JEV_MODEL is set.")
@json_option
def explain(name: str, model: str | None, no_model: bool, as_json: bool) -> None:
    """Say why a run is where it is, and what would move it on.

    With --model or JEV_MODEL, that model is sent the latest events and adds its own words.
    """
    store = open_store()
    run = fire_deadline(store, name)
    live, state = store.is_live(run.id), state_of(store, run)
    found = explanation.explain(state, live, hooked_calls(store, state))
    if not as_json:
        _print_explanation(run, state, live, found)
    model = None if no_model else model or os.environ.get("JEV_MODEL", "").strip() or None
    words = _narrated(store, run, found, model) if model else None
    if as_json:
        head = {"run_id": run.id, "state": state.phase, "outcome": state.outcome, "live": live}
        emit(head | vars(found) | {"model": model, "model_words": words})
    elif words:
        say(f"\nIn the words of {model}, which may be wrong and change nothing:")
        say("\n".join(f"  | {text}" for text in words.splitlines()))


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--by", type=click.Choice(["model", "agent", "label", "task"]), default="model")
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help="Only the newest runs.")
@json_option
def stats(names: tuple[str, ...], by: str, last: int | None, as_json: bool) -> None:
    """Compare runs by model, agent, label or task, and show how each flow's scores are spread."""
    store = open_store()
    named = {run.id: run for run in map(store.find, names)}
    groups = compare(store, named.values() or store.runs(last or -1), by)
    if as_json:
        emit({"by": by, "groups": groups})
    elif groups:
        say("\n\n".join(tables([g | {"group": line(g["group"], 40)} for g in groups])))
    else:
        note("There are no runs yet. Try `jevbox demo`.")


@click.command()
@run_argument
@click.option("--output", "-o", metavar="FILE", help="Default: RUN.html. `-` is stdout.")
def report(name: str, output: str | None) -> None:
    """Write a run as one HTML file, with its prompts, outputs and diffs. It loads nothing."""
    from harness.insight.viewer.feed import Feed
    from harness.insight.viewer.page import page

    store = open_store()
    run = store.find(name)
    html = page(Feed(store).report(run)).encode()
    if output == "-":
        return click.echo(html, nl=False)
    path = Path(output or f"{run.id}.html")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(html)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return say(f"Wrote {path}")


def _print_explanation(
    run: RunRow, state: AnyState, live: bool, found: explanation.Explanation
) -> None:
    how = f"{standing(state, live)}, in {state.phase}"
    say(f"Run {run.id} ({line(run.title, 60)}): {how} for {duration(time.time() - state.since)}")
    for title, sentences in (("Why", found.why), ("Next", found.moves)):
        for number, sentence in enumerate(sentences):
            say(f"  {'' if number else title:<5} {line(sentence, 600)}")


def _narrated(
    store: EventStore, run: RunRow, found: explanation.Explanation, model: str
) -> str | None:
    from harness.insight.narration import narrate
    from harness.model import ModelSettings

    settings = ModelSettings.resolve(model, retries=1)
    try:
        return narrate(store, run, found, settings)
    except JevboxError as error:  # what the code worked out stands without it
        note(f"The model added nothing: {error}")
        return None
