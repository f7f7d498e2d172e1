import json

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from harness.cli.group import jevbox
from harness.eventlog import open_store
from harness.eventlog.events import Acted, Action, Created, Status
from harness.eventlog.log import Log
from harness.eventlog.reducer import AGENT_RUN
from harness.eventlog.store import RunRow
from harness.task.definition import Task
from sandbox.bundle import bundled
from sandbox.policy.lint import lint
from sandbox.policy.loading import presets
from sandbox.policy.suggest import suggest
from tests.policy.written import decision, written

POLICY = """\
write: [src]
shell:
  allowed_prefixes: [ls, git status]
  ask: [make]
  denied: [git push]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    (folder / "src").mkdir(parents=True)
    (folder / "p.yaml").write_text(POLICY)
    monkeypatch.chdir(folder)
    monkeypatch.delenv("JEV_WORKSPACE", raising=False)
    monkeypatch.setenv("JEV_HOME", str(tmp_path / "home"))
    return folder


def cli(*arguments, stdin=None):
    return CliRunner().invoke(jevbox, ["policy", *arguments], input=stdin, catch_exceptions=False)


@pytest.mark.parametrize(
    ("arguments", "code", "shown"),
    [
        (["ls"], 0, "ls (p.yaml:3)"),
        (["ls; git -C x push"], 1, "rule: git push (p.yaml:5)"),
        (["--", "make", "-j2"], 4, "ask: "),
        (["--write", "README.md"], 1, "outside the write-paths (src)"),
        (["--read", "README.md"], 0, "allow: "),
        (["echo \x1b[2J"], 1, r"\x1b[2J"),
        ([], 2, "Give one of"),
    ],
)
def test_check_shows_the_verdict_and_exits_by_it(arguments, code, shown):
    result = cli("check", "p.yaml", *arguments)
    assert result.exit_code == code
    assert shown in result.output


def test_check_answers_each_line_of_stdin_even_a_bad_one():
    lines = '\ufeff{"command": "ls | make"}\r\n\nnonsense\n{"command": "ls \'"}\n'
    result = cli("check", "p.yaml", "--stdin", stdin=lines.encode())
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert [(a["decision"], a["parsed"], a["commands"]) for a in answers] == [
        ("ask", True, [["ls"], ["make"]]),
        ("deny", False, []),
        ("deny", False, []),
    ]


def test_a_path_outside_the_workspace_is_told_where_that_is(project):
    (project / "far.yaml").write_text("write: [/etc/x]")
    assert f"outside the workspace {project.resolve()}. " in cli("test", "far.yaml").stderr


def test_check_takes_a_task_file(project):
    (project / "t.yaml").write_text("goal: x\nworkspace: /r\npermissions: {write: [/r/src/**]}")
    (project / "u.yaml").write_text("goal: x\npolicy: p.yaml")
    for task in ("t.yaml", "u.yaml"):
        assert [cli("check", task, "--write", path).exit_code for path in ("src/a", "a")] == [0, 1]


@pytest.mark.parametrize("name", presets())
def test_each_preset_passes_its_own_cases(name):
    result = json.loads(cli("test", name, "--json").stdout)
    assert result["cases"] >= 4
    assert result["failures"] == []


def test_a_failing_case_is_named_by_line(project):
    (project / "policy.yaml").write_text(POLICY + "cases:\n- {command: make, expect: allow}")
    result = cli("test")
    assert result.exit_code == 1
    assert "policy.yaml:7: `make`: expected allow, got ask" in result.output


def test_lint_finds_each_kind_of_mistake():
    policy = written("""\
write: [src, .github]
protect: [conftest.py, tests, tests/conftest.py]
shell:
  allowed_prefixes:
    - ls
    - ls -l
    - git push origin
    - python
    - python -m pytest
    - bash -c
    - ls
  denied: [git push]""")
    remarks = lint(policy.rules, ["src/a.py", "tests/conftest.py", ".github/a.yml"])
    assert sorted((int(r.source.split(":")[1]), r.kind) for r in remarks) == [
        *((1, "shadowed"), (2, "unmatched"), (6, "shadowed")),
        *((7, "shadowed"), (8, "arbitrary"), (9, "shadowed"), (11, "shadowed")),
    ]
    assert any("did you mean `**/conftest.py`" in remark.message for remark in remarks)
    assert cli("lint", "p.yaml").exit_code == 0


def test_the_schema_accepts_the_presets_and_rejects_a_misspelt_key():
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema").stdout))
    for path in bundled("policies").glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"shell": {"denyed": []}})
    assert "permissions" in json.loads(cli("schema", "task").stdout)["properties"]


@pytest.mark.parametrize(
    ("manifest", "text"),
    [
        ("pyproject.toml", '[project]\nname = "a"\nversion = "1"'),
        ("package.json", '{"scripts": {"test": "jest"}}'),
        ("Cargo.toml", '[package]\nname = "a"'),
        ("go.mod", "module a"),
        ("README", ""),
    ],
)
def test_init_writes_a_starter_that_passes_and_never_overwrites(project, manifest, text):
    (project / manifest).write_text(text)
    assert [cli(command).exit_code for command in ("init", "test", "lint", "init")] == [0, 0, 0, 2]


def test_suggestions_are_narrow_and_let_the_refused_commands_through():
    policy = written(POLICY)
    commands = ["git -C src log -3", "python -m mypy src > out.txt", "npm run lint", "PATH=x ls"]
    suggestion = suggest(
        map(policy.check_command, [*commands, "cat a; git push", "ls > '*'", "$x"])
    )
    assert suggestion.additions == {
        "shell": {
            "allowed_prefixes": ["git log", "npm run lint", "python -m mypy"],
            "variables": ["PATH"],
        },
        "write": ["out.txt"],
    }
    assert len(suggestion.left) == 3
    widened = written(json.dumps({"extends": "p.yaml", **suggestion.additions}))
    assert {decision(widened, command) for command in commands} == {"allow"}


@pytest.mark.parametrize("path", ["docs/a.md", "data/a,b.csv", "docs/" + "long name " * 12 + ".md"])
def test_suggest_reads_a_runs_refusals_and_prints_a_policy_that_loads(project, path):
    task = Task("t", "goal", str(project), written(POLICY).to_json())
    actions = [
        Action("1", "run_command", {"command": "git diff HEAD"}),
        Action("2", "write_file", {"path": path, "content": ""}),
    ]
    store = open_store()
    log = Log(store, AGENT_RUN, RunRow.new("agent", "goal"), Created(task))
    log.record(*(Acted(action, Status.REFUSED, "no", action.id) for action in actions))
    log.close()
    store.close()
    printed = cli("suggest", "last").stdout
    assert yaml.safe_load(printed) == {"shell": {"allowed_prefixes": ["git diff"]}, "write": [path]}
    assert [rule.text for rule in written(printed).rules["write"]] == [path]


def test_check_protects_the_task_and_its_policy_as_a_run_does(project):
    (project / "open.yaml").write_text("extends: edit")
    (project / "task.yaml").write_text("goal: Mend it\npolicy: open.yaml")
    names = ("task.yaml", "open.yaml", "p.yaml")
    assert [cli("check", "task.yaml", "--write", name).exit_code for name in names] == [1, 1, 0]
