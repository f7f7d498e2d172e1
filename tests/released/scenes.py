"""Every kind of run, played by the released code. `make.py` starts this with that code's Python."""

import json
import os
import tempfile
from itertools import count
from pathlib import Path

import archive
from harness.state.events import Acted, Printed
from harness.state.record import Event
from harness.state.store import RunStore

from harness.flow.events import Consulted
from harness.model.scripted import ScriptedServer, call, calls, hang, say, slow, status
from tests.rig import FILES, FINISH, FIX, events, jevbox, launched, outside, sh, until, write

FLOW = """\
name: claim
workspace: flow
plugins: [plugin.py]
input: {amount: number}
questions:
  claim: {ask: Is this claim genuine?, answer: {score: number, next: [look, pay]}}
sensor: {ask: Read this message., events: [approve]}
actions:
  look: {run: cat src/calc.py}
  nap: {call: nap}
events: {approve: A person accepts the claim., remind: Someone is impatient.}
states:
  CHECK:
    ask: claim
    deadline: 3m
    on:
      answered: [{if: 1 / amount > 1, to: DONE}, {if: claim.score > 0.9, to: ACT}, REVIEW]
      insufficient_context, unusable: REVIEW
  ACT:
    choose: claim.next
    allow: [look]
    deadline: 3m
    on: {refused: HURRY, "succeeded, failed, timeout, interrupted": REVIEW}
  HURRY: {do: nap, deadline: 1s, on: {"succeeded, failed, timeout, interrupted": LINGER}}
  LINGER: {do: nap, deadline: 3m, on: {"succeeded, failed, timeout, interrupted": REVIEW}}
  REVIEW: {on: {approve: LOOK, "sensor.insufficient_context, sensor.unusable": stay}}
  LOOK: {do: look, deadline: 3m, on: {succeeded: DONE, "failed, timeout, interrupted": REVIEW}}
  DONE: {final: true, on: {remind: stay}}
"""
PLUGIN = """\
import time


def register(hooks):
    @hooks.action
    def nap():
        time.sleep(2)
"""


class Scenes:
    def __init__(self, root):
        self.root, self.turns, self.runs, self.numbers = root, [], {}, count()

    def reply(self, request):
        if "as batch-done" in json.dumps(request):
            return slow(3, calls(FIX, FINISH))
        if "as batch-cut" in json.dumps(request):
            if any(run.title == "batch-done" and run.outcome for run in RunStore().runs()):
                self.turns.append("the batch is stuck")
                return hang()
            return slow(1, sh(f"echo {next(self.numbers)}"))
        return self.turns.pop(0)

    def project(self, name):
        return write(self.root / name, FILES)

    def task(self, name, turns, **keys):
        self.turns = turns
        task = {"goal": "Make add() add.", "workspace": str(self.project(name)), "label": name}
        text = json.dumps(task | {"verify": "pytest -q"} | keys)
        return write(self.root, {f"{name}.yaml": text}) / f"{name}.yaml"

    def keep(self, name, outcome, run="last"):
        """Note what the released code says of a run, for later code to agree with."""
        row = RunStore().find(run)
        assert row.outcome == outcome, f"{name}: {jevbox('log', row.id).stdout}"
        self.runs[name] = {"id": row.id, "kind": row.kind, "outcome": outcome}
        if row.kind != "flow":
            self.runs[name]["patch"] = jevbox("diff", row.id).stdout

    def play(self, name, outcome, turns, **keys):
        jevbox("run", self.task(name, turns, **keys))
        self.keep(name, outcome)

    def ended(self, address):
        tunnel = (
            "import os, http.client as h; c = h.HTTPConnection(os.environ['https_proxy'][7:]); "
            f"c.set_tunnel('{address}'); c.connect()"
        )
        turns = [status(500), sh(f'python3 -c "{tunnel}"'), say("Let me think.")]
        turns += [call("record_decision", decision="Edit add()", reason="It subtracts.")]
        turns += [call("run_tests"), FIX, call("complete_step", summary="It adds."), FINISH]
        permissions = {"network": {"allow": [address]}}
        self.play("applied", "verified", turns, plan=["Fix", "Report"], permissions=permissions)
        self.play("unapplied", "verified", [calls(FIX, FINISH)], apply=False)
        turns = [*[sh("ls src")] * 3, *[call("give_up", reason="Too hard.")] * 2]
        self.play("failed", "failed", turns, attempts=2)

        jevbox("run", self.task("conflict", [FIX, call("give_up")]))
        write(self.root / "conflict", {"src/calc.py": FILES["src/calc.py"] + "# mine\n"})
        jevbox("resume", "last")
        self.keep("conflict", "conflict")

        jevbox("run", self.task("rolled-back", [FIX, sh("echo junk > src/junk"), FINISH]))
        edit = next(n for n, event in enumerate(events("last"), 1) if isinstance(event, Acted))
        jevbox("apply", "last", "--undo")
        jevbox("rollback", "last", "--to", edit)
        self.keep("rolled-back", "waiting")

    def stopped(self):
        asking = {"shell": {"allowed_prefixes": ["*"], "ask": ["touch"]}}
        jevbox("run", self.task("waiting", [sh("touch a"), sh("touch b")], permissions=asking))
        jevbox("approve", "last")
        self.keep("waiting", "waiting")
        for name, outcome in {"killed": None, "cancelled": "cancelled"}.items():
            command = f"echo once >> NOTES; echo {name}; sleep 2"
            with launched("run", self.task(name, [sh(command)])) as process:
                until(lambda name=name: any(name in e.tail for e in events("last", Printed)))
                process.terminate() if outcome else process.kill()
                process.communicate()
            self.keep(name, outcome)

    def other_commands(self):
        self.turns = [FIX]
        jevbox("fix", "--workspace", self.project("fix"), "--no-apply", "--", "pytest -q")
        self.keep("fix", "verified")
        patch = self.runs["fix"]["patch"]
        jevbox("verify", "-", "--workspace", self.project("verify"), "--", "pytest -q", stdin=patch)
        self.keep("verify", "verified")
        jevbox("exec", "--workspace", self.project("exec"), "--", "sed -i s/-/+/ src/calc.py")
        self.keep("exec", "unverified")
        with outside(self.project("outside"), verify="pytest -q") as run:
            run.execute("edit_file", {"path": "src/calc.py", "old": "a - b", "new": "a + b"}, "one")
            run.execute("finish", {"summary": "It adds."})
        self.keep("outside", "verified")

    def flows(self):
        self.project("flow")
        write(self.root, {"flow.yaml": FLOW, "plugin.py": PLUGIN, "claim.json": '{"amount": 0}'})
        start = ("flow", "run", self.root / "flow.yaml", "--input", self.root / "claim.json")
        self.turns = [say("Hm."), say('{"score": 0.95, "next": "pay"}')]
        self.turns += [say('{"event": "approve", "confidence": 0.99}')]
        print(jevbox(*start).stderr)
        jevbox("flow", "send", "last", "--text", "Fine by me.")
        self.keep("flow-finished", "finished")

        self.turns = [hang(), say('{"score": 0.5, "next": "look"}')]
        with launched(*start) as process:
            until(lambda: len(self.turns) == 1 and events("last", Consulted))
            jevbox("flow", "send", "last", "remind")
            process.terminate()
            process.communicate()
        jevbox("flow", "resume", "last")
        self.keep("flow-waiting", "waiting")

    def batch(self):
        tasks = [archive.batch_task(name) | {"verify": "pytest -q"} for name in archive.BATCH]
        for name in archive.BATCH:
            self.project(name)
        write(self.root, {"batch.jsonl": "".join(json.dumps(task) + "\n" for task in tasks)})
        self.turns = []
        with launched("batch", self.root / "batch.jsonl", "--model-slots", 1):
            until(lambda: self.turns)
        ids = {run.title: run.id for run in RunStore().runs()}
        self.keep("batch-done", "verified", ids["batch-done"])
        self.keep("batch-cut", None, ids["batch-cut"])


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        scenes = Scenes(root)
        with ScriptedServer(scenes.reply) as server:
            address = server.base_url.split("/")[2]
            os.environ["JEV_HOME"] = str(root / "home")
            os.environ |= {"JEV_MODEL": "scripted", "JEV_BASE_URL": server.base_url}
            scenes.flows()
            scenes.ended(address)
            scenes.stopped()
            scenes.other_commands()
            scenes.batch()
        archive.save(root, address)
        (archive.HERE / "runs.json").write_text(json.dumps(scenes.runs, indent=1) + "\n")
        logged = {event.kind for run in RunStore().runs() for event in events(run.id)}
        assert logged == set(Event.kinds), f"Never logged: {set(Event.kinds) - logged}"


if __name__ == "__main__":
    main()
