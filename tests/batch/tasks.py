"""Tasks that each write one file, and a scripted model that serves any number of them at once."""

import json
import re

from harness.model.scripted import call, calls
from tests.rig import FINISH, jevbox


def task(workspace, name, **keys):
    written = {"task_id": name, "goal": f"Write <{name}>.", "workspace": str(workspace)}
    return written | {"apply": True} | keys


def lines_file(folder, *tasks):
    path = folder / "tasks.jsonl"
    path.write_text("".join((t if isinstance(t, str) else json.dumps(t)) + "\n" for t in tasks))
    return path


def profile(folder, name, script="true"):
    """The file of an agent that is a shell script."""
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"commands": {"unattended": ["sh", "-c", script]}}))
    return path


def name_in(request):
    return re.search(r"Write <(\w+)>", json.dumps(request["messages"]))[1]


def turn_of(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def write_own_file(request):
    return call("write_file", path=f"{name_in(request)}.txt", content="done\n")


def at_once(request):
    return calls(write_own_file(request), FINISH)


def in_two_turns(request):
    return FINISH if turn_of(request) else write_own_file(request)


def using(server):
    return {"JEV_MODEL": "scripted", "JEV_BASE_URL": server.base_url}


def batch(server, *args):
    """The exit code, and each task's line by its id, or by its source if it has none."""
    done = jevbox("batch", "--json", *args, env=using(server))
    return done.exit_code, by_task(done.stdout)


def by_task(stdout):
    lines = [json.loads(line) for line in stdout.splitlines()]
    found = {line["task_id"] or line["source"]: line for line in lines}
    assert len(found) == len(lines)
    return found


def outcomes(lines):
    return {name: line["outcome"] for name, line in lines.items()}
