from pathlib import Path

import pytest

from harness.task.definition import Budget
from harness.task.loading import Flags, load_task
from sandbox import Policy
from sandbox.errors import InputError
from tests.rig import jevbox, write

USUAL = """\
goal: Stop the crash
workspace: /workspace/my-repo
plan:
  - {name: Reproduce, tool_hint: run_tests}
  - {name: Fix, tool_hint: write_file}
permissions:
  read: [/workspace/my-repo/**]
  write: [/workspace/my-repo/src/**]
  shell:
    allowed_prefixes: [pytest, cat]
"""


def load(folder, text, **flags):
    return load_task(write(folder, {"task.yaml": text}) / "task.yaml", Flags(**flags))


def test_absolute_globs_move_with_the_workspace(tmp_path):
    task = load(tmp_path, USUAL, workspace=tmp_path)
    policy = Policy.from_json(task.policy)
    assert (policy.writable("src/a.py"), policy.writable("a.py")) == (True, False)
    assert [(step.id, step.depends_on) for step in task.plan] == [("1", ()), ("2", ("1",))]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    saved = ("\ufeff" + USUAL.replace("\n", "  \r\n")).encode()
    assert load(tmp_path, saved, workspace=tmp_path) == load(tmp_path, USUAL, workspace=tmp_path)


def test_flags_beat_the_file_which_beats_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("JEV_MODEL", "openai/env")
    monkeypatch.setenv("JEV_WORKSPACE", "/")
    text = "goal: g\nworkspace: .\nmodel: openai/file\nbudget: {turns: 7, cost: 2}\n"
    assert load(tmp_path, "goal: g").model_name == "openai/env"
    assert load(tmp_path, text).model_name == "openai/file"
    task = load(tmp_path, text, model="openai/flag", budget=Budget(turns=9))
    assert (task.model_name, Path(task.workspace)) == ("openai/flag", tmp_path)
    assert task.budget == Budget(turns=9, tokens=5_000_000, cost=2, seconds=3600)


def test_the_task_and_its_policy_protect_themselves(tmp_path):
    write(tmp_path, {"rules.yaml": "write: ['**']\n"})
    policy = Policy.from_json(load(tmp_path, "goal: g\nworkspace: .\npolicy: rules.yaml").policy)
    assert [policy.writable(p) for p in ("task.yaml", "rules.yaml", "x")] == [False, False, True]


@pytest.mark.parametrize(
    ("rest", "told"),
    [
        ("verfy: pytest", "task.yaml:2: unknown key `verfy`; did you mean `verify`?"),
        ("plan:\n- {name: a, depends_on: b}\n- b", "task.yaml:3: the plan has a cycle"),
        ("plan:\n- {name: a, depends_on: [1]}", "task.yaml:3: the plan has a cycle"),
        ("plan:\n- look\n- {name: a, depends_on: lok}", "task.yaml:4: there is no step `lok`"),
        ("plan:\n- {name: a, tools: [read]}", "task.yaml:3: there is no tool `read`"),
        ("plan:\n- {name: a, id: 2}\n- b", "task.yaml:4: another step already has the id"),
        ("permissions:\n  write: [../x]", "task.yaml:3: `../x` is outside the workspace"),
        ("policy: pyton", "task.yaml:2: There is no policy file or preset named pyton"),
        ("policy: python\npermissions: {write: src}", "task.yaml:2: give `policy` or"),
        ("setup: [make]\nbackend: bwrap", "task.yaml:2:"),
        ("workspace: nowhere", "task.yaml:2: the workspace"),
        ("budget: {turns: 0}", "task.yaml:2: `budget.turns`"),
    ],
)
def test_a_wrong_task_gets_file_line_and_mend(tmp_path, rest, told):
    done = jevbox("run", write(tmp_path, {"task.yaml": f"goal: g\n{rest}\n"}) / "task.yaml")
    assert (done.exit_code, told in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    "keys",
    [
        {"workspace": ".."},
        {"plugins": ["plugin.py"]},
        {"backend": "bwrap"},
        {"model": {"name": "m", "base_url": "http://127.0.0.1:1"}},
        {"permissions": {"env": ["HOME"]}},
        {"policy": "/etc/passwd"},
    ],
)
def test_a_confined_task_cannot_reach_the_host(tmp_path, keys):
    assert load_task({"goal": "g"}, confine=[tmp_path]).workspace == str(tmp_path)
    with pytest.raises(InputError, match=r"outside|only by whoever"):
        load_task({"goal": "g", **keys}, confine=[tmp_path])


@pytest.mark.parametrize("row", [r'plugins: ["a\0.py"]', r'plan: [{name: a, check: "\0"}]'])
def test_a_nul_is_refused_with_its_line(tmp_path, row):
    with pytest.raises(InputError, match=r"task\.yaml:2: .*NUL"):
        load(tmp_path, f"goal: g\n{row}\n", workspace=tmp_path)


def test_the_home_folder_is_a_workspace_only_if_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for folder in (tmp_path, "/"):
        monkeypatch.chdir(folder)
        with pytest.raises(InputError, match="holds your home folder"):
            load_task({"goal": "Look."})
    monkeypatch.chdir(tmp_path)
    assert load_task({"goal": "Look."}, Flags(workspace=".")).workspace == str(tmp_path)
