import pytest

from harness.fix import fix_task
from harness.task.loading import Flags
from harness.task.policy import policy_of
from tests.rig import write

FILES = ("check.sh", "run.py", "checks.py", "sub/check.sh", "lib/calc.py")


@pytest.mark.parametrize(
    ("command", "protected"),
    [
        ("./check.sh", ["check.sh"]),
        ("CI=1 timeout 60 bash -e check.sh lib/calc.py", ["check.sh"]),
        ("sh -c 'cd sub && sh check.sh'", ["sub/check.sh"]),
        ("python3 -u /workspace/run.py", ["run.py"]),
        ("python -m pytest -q checks.py::test_add", ["checks.py"]),
        ("pytest --doctest-modules lib/calc.py", []),
        ("python -m mypy lib/calc.py && grep -q x lib/calc.py", []),
        ("pytest -c check.sh -prun @checks.py -p no:lib.calc", ["check.sh", "run.py", "checks.py"]),
        ("node --test lib", []),
        ("python -W error -m mypy lib/calc.py", []),
        ("A=1; >log; python -m", []),
        ("python -W error run.py lib/calc.py", ["run.py"]),
        ("bash -o pipefail check.sh", ["check.sh"]),
        (". check.sh && coverage run run.py -m lib.calc", ["check.sh", "run.py"]),
        ("python -m run lib/calc.py", ["run.py"]),
        ("python -m unittest -v checks.Sums.test_add run.py", ["run.py", "checks.py"]),
        ("uv run pytest checks.py", ["checks.py"]),
        ("node --test run.py checks.py", ["run.py", "checks.py"]),
    ],
)
def test_the_scripts_that_the_test_command_runs_are_protected(tmp_path, command, protected):
    task = fix_task(command, Flags(workspace=write(tmp_path, dict.fromkeys(FILES, ""))))
    assert [path for path in FILES if not policy_of(task).writable(path, True)] == protected


def test_keys_and_flags_reach_the_task(tmp_path):
    keys = {"setup": ["make deps"], "policy": str(tmp_path / "policy.yaml")}
    write(tmp_path, {"policy.yaml": "write: [src/**]"})
    task = fix_task("make check", Flags(workspace=tmp_path, attempts=2), keys)
    assert (task.verify, task.setup, task.attempts) == ("make check", ("make deps",), 2)
    assert task.fixing and task.guard_tests
    assert not policy_of(task).writable("lib/calc.py", True)


def test_the_tests_configuration_is_protected_under_any_policy(tmp_path):
    policy = policy_of(fix_task("pytest", Flags(workspace=tmp_path), {"policy": "container-only"}))
    paths = ["a/b/conftest.py", "tests/pytest.ini", "pyproject.toml", "web/package.json", "app.py"]
    paths += ["makefile", ".cargo/config.toml", "src/sitecustomize.py", "usercustomize/__init__.py"]
    assert [path for path in paths if policy.writable(path, True)] == ["app.py"]


@pytest.mark.parametrize(("policy", "decision"), [(None, "allow"), ("python", "deny")])
def test_the_default_policy_allows_the_projects_own_commands(tmp_path, policy, decision):
    write(tmp_path, {"pyproject.toml": '[project.scripts]\nsqlformat = "a:b"\n"*" = "a:b"\n'})
    rules = policy_of(fix_task("pytest", Flags(workspace=tmp_path, policy=policy)))
    assert str(rules.check_command("sqlformat --version").decision) == decision
    assert str(rules.check_command("bazel test").decision) == "deny"
