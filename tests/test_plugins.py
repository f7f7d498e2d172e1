"""Plugins: what they can add, when they load, and what is said when they do not."""

import json
from pathlib import Path

import pytest

from harness.task.loading import load_task
from harness.task.policy import policy_of
from tests.rig import FIXED, jevbox, outside, task_file, write

EXAMPLE = str(Path(__file__).parents[1] / "examples/plugin.py")
FAULTY = """
def register(hooks):
    @hooks.tool
    def denied(box):
        return "ran"

    @hooks.tool
    def overwrite(box, path):
        box.write_file(path, b"", expected=box.sha256(path))

    @hooks.tool
    def crash(box):
        raise KeyError("tool")

    @hooks.guard
    def shaky(action, state):
        if action.tool == "search":
            raise KeyError("guard")

    @hooks.listener
    def deaf(record):
        if record.event.kind == "acted":
            raise KeyError("listener")
"""
BROKEN = {
    "x = 1": "it has no `register(hooks)` function",
    "import not_installed": "No module named 'not_installed'",
    "def register(:": "SyntaxError",
    "raise SystemExit(0)": "SystemExit",
    "REQUIRES_ENV = ['JEV_UNSET']": "it needs the environment variable JEV_UNSET",
    "def register(hooks): hooks.typo": "its `register` failed with AttributeError",
    "def finish(box): ...\ndef register(hooks): hooks.tool(finish)": "may not replace the tool",
    "def boxless(): ...\ndef register(hooks): hooks.tool(boxless)": "boxless",
}


def listed(*words):
    answer = jevbox("plugins", *words, "--json")
    return answer.exit_code, {row["name"]: row for row in json.loads(answer.stdout)["plugins"]}


def test_each_hook_works_and_stays_under_the_policy(project, tmp_path, capsys):
    plugins = [EXAMPLE, str(write(tmp_path / "faulty", {"plugin.py": FAULTY}))]
    permissions = {"protect": ["pytest.ini"], "tools": {"denied": ["denied"]}}
    with outside(project, plugins=plugins, permissions=permissions) as run:

        def told(tool, **args):
            acted = run.execute(tool, args)
            return f"{acted.status}: {acted.output}"

        assert told("count_lines", path="src/calc.py") == "ok: 2"
        assert told("count_lines").startswith("failed: count_lines takes path.")
        assert told("denied") == "refused: Refused: The tool denied is denied."
        assert told("overwrite", path="pytest.ini").startswith("refused")
        assert told("crash") == "failed: crash failed with KeyError('tool')"
        assert (
            told("search", pattern="a") == "refused: Refused: shaky failed with KeyError('guard')"
        )
        assert told("delete_file", path="tests/test_calc.py").endswith("do not delete it.")
        told("edit_file", path="src/calc.py", old="a - b", new="a + b or breakpoint()")
        assert "Take breakpoint() out of src/calc.py." in told("finish")
        told("edit_file", path="src/calc.py", old=" or breakpoint()", new="")
        assert told("finish").startswith("ok: verified")
    assert f"run {run.id} is verified" in capsys.readouterr().err
    assert (project / "src/calc.py").read_text() == FIXED


@pytest.mark.parametrize(("source", "why"), BROKEN.items())
def test_a_plugin_that_does_not_load_says_why_and_stops_the_run(tmp_path, source, why):
    plugin = str(write(tmp_path, {"broken.py": source}) / "broken.py")
    code, rows = listed(plugin, EXAMPLE)
    assert (code, rows[plugin]["active"], rows[EXAMPLE]["active"]) == (2, False, True)
    assert why in rows[plugin]["reason"]
    stopped = jevbox("run", task_file(tmp_path, tmp_path, model="m"), "--plugin", plugin)
    assert (stopped.exit_code, why in stopped.stderr) == (2, True)


def test_an_active_plugin_lists_what_it_adds(tmp_path):
    shown = jevbox("plugins", "--task", task_file(tmp_path, tmp_path, plugins=[EXAMPLE]))
    assert shown.exit_code == 0
    assert "plugin.py: active\n  tools: count_lines\n  guards: keep_the_tests\n" in shown.stdout


def test_nothing_loads_unless_it_is_named(tmp_path, monkeypatch):
    ran = tmp_path / "ran"
    source = f"open({str(ran)!r}, 'w').close()\ndef register(hooks): ..."
    installed = {
        "tidy-1.dist-info/METADATA": "Name: tidy\nVersion: 1\n",
        "tidy-1.dist-info/entry_points.txt": "[jevbox.plugins]\ntidy = tidy_for_jevbox:register\n",
        "tidy_for_jevbox.py": source,
    }
    monkeypatch.syspath_prepend(write(tmp_path / "site", installed))
    monkeypatch.chdir(workspace := write(tmp_path / "workspace", {"plugin.py": source}))
    outside(workspace).close()
    code, rows = listed()
    assert (code, rows["tidy"]["active"], ran.exists()) == (0, False, False)
    assert (listed("tidy")[1]["tidy"]["active"], ran.exists()) == (True, True)


def test_no_run_may_change_what_a_plugin_imports_from_the_workspace(tmp_path):
    files = {
        "tools/plugin.py": "def register(hooks):\n    import helper\n    from app.rules import x\n",
        "tools/helper.py": "",
        "src/app/__init__.py": "",
        "src/app/rules.py": "from . import limits\n",
        "src/app/limits.py": "",
        "src/app/other.py": "",
    }
    plugin = str(write(tmp_path, files) / "tools")
    policy = policy_of(load_task({"goal": "g", "workspace": str(tmp_path), "plugins": [plugin]}))
    assert [path for path in files if policy.writable(path)] == ["src/app/other.py"]


def test_a_plugin_that_is_too_deep_to_parse_says_so(tmp_path):
    plugin = str(write(tmp_path, {"deep.py": "x = 1" + " + 1" * 50_000}) / "deep.py")
    stopped = jevbox("run", task_file(tmp_path, tmp_path, model="m"), "--plugin", plugin)
    assert (stopped.exit_code, "did not load" in stopped.stderr) == (2, True)
