"""Carry out a task and show each action as it ends: python watch_a_run.py TASK.yaml"""

import sys

import harness


def show(record: harness.Record, state: harness.RunState) -> None:
    if isinstance(record.event, harness.events.Acted):
        print(f"turn {state.usage.turns}: {record.event.action.tool} -> {record.event.status}")


if len(sys.argv) != 2:
    sys.exit(__doc__)
with harness.start(sys.argv[1], apply=False) as run:
    run.watch(show)
    result = run.run()
    print(result.outcome, *result.changed_files)
    print(run.patch().decode())
