"""Finding and removing a run's containers on the real engine."""

from sandbox.runtime import engine


def containers(run_id):
    """The engine's rows for a run's containers, in any state. Those closed here are gone first."""
    engine.settle()
    with engine.session("list containers") as api:
        return api.containers(all=True, filters={"label": f"{engine.RUN_LABEL}={run_id}"})


def remove(run_id):
    """Kills and removes the containers of a run. Returns how many there were."""
    found = containers(run_id)
    for row in found:
        engine.discard(row["Id"])
    return len(found)
