"""Nothing that an agent left behind reaches the tests that its patch is compared with."""

import json

from tests.rig import VERIFY, jevbox, write


def test_an_agents_state_folder_is_not_there_for_the_baseline(project, tmp_path):
    mend = ["sed", "-i", "s/a - b/a + b/", "src/calc.py"]
    profile = json.dumps({"commands": {"unattended": mend}, "state": [".talk"]})
    named = write(tmp_path, {"own.yaml": profile}) / "own.yaml"
    words = ("--agent", named, "--workspace", project, "--json")
    done = jevbox("fix", *words, "--", f"test -d ~/.talk || {VERIFY}")
    assert json.loads(done.stdout)["outcome"] == "verified"
