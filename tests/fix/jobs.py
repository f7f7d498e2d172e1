"""`jevbox fix` through the command line, with a scripted model and a real container."""

import json
from dataclasses import dataclass
from itertools import count

from harness.model.scripted import ScriptedServer, call
from harness.verify import suite
from tests.rig import jevbox

GIVE_UP = call("give_up", reason="No more ideas.")
PATCH = """\
diff --git a/src/calc.py b/src/calc.py
--- a/src/calc.py
+++ b/src/calc.py
@@ -1,2 +1,2 @@
 def add(a, b):
-    return a - b
+    return a + b
"""


@dataclass
class Done:
    code: int
    json: dict
    log: str
    prompts: list

    @property
    def ending(self):
        return self.code, self.json["outcome"]


def fix(workspace, script, *words, env=None):
    with ScriptedServer(script) as server:
        model = {"JEV_MODEL": "scripted", "JEV_BASE_URL": server.base_url}
        return _job("fix", workspace, words, model | (env or {}), server=server)


def verify(workspace, patch, *words, env=None):
    return _job("verify", workspace, ("-", *words), env, stdin=patch)


def number_runs(monkeypatch):
    """Give each run of the tests its number in $RUN: sandboxes share nothing to count with."""
    real, runs = suite.run_tests, count()

    def numbered(box, command, **options):
        return real(box, f"export RUN={next(runs)}; {command}", **options)

    monkeypatch.setattr(suite, "run_tests", numbered)
    monkeypatch.setattr("harness.verify.probes._SLOW", float("inf"))  # or load shifts the numbers


def _job(command, workspace, words, env, stdin=None, server=None):
    env = {"GITHUB_STEP_SUMMARY": None} | (env or {})  # these tests may themselves run there
    done = jevbox(command, "--json", "--workspace", workspace, *words, env=env, stdin=stdin)
    requests = server.requests if server else []
    prompts = ["\n".join(m.get("content") or "" for m in r["messages"]) for r in requests]
    return Done(done.exit_code, json.loads(done.stdout), done.stderr, prompts)
