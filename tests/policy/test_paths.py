import pytest

from sandbox.errors import InputError
from sandbox.policy import Decision, Policy
from tests.policy.written import written


def may_write(policy, path, **options):
    return policy.check_write(path, **options).decision is Decision.ALLOW


@pytest.mark.parametrize("glob", ["src", "./src/", "src/**", "src//", " src ", "/repo/src/**"])
def test_spellings_of_a_folder_mean_the_same(glob, tmp_path):
    policy = written(f"write: ['{glob.replace('/repo', str(tmp_path))}']", tmp_path)
    assert policy.paths.roots == ("src",)
    assert all(may_write(policy, path) for path in ("src/a/b.py", "./src/a", "/workspace/src/a"))
    assert not any(may_write(policy, path) for path in ("lib/src/a", "srcs/a", "SRC/a", "src/../a"))


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("*.py", "a.py", "src/a.py"),
        ("**/*.py", "a.py", "a.pyc"),
        ("**.py", "x/y/a.py", "x/a.txt"),
        ("src/**/t_*.py", "src/a/b/t_1.py", "src/a/t.py"),
        ("a/**/**/b", "a/b/c", "a/c"),
        ("src/*.{js,ts}", "src/a.ts", "src/a.rs"),
        ("app/[id]/x", "app/[id]/x", "app/id/x"),
        ("v[0-9]/?", "v1/a", "vx/a"),
        ("ab*ba", "abba", "aba"),
    ],
)
def test_globs_are_anchored_at_the_root(glob, inside, outside):
    policy = written(f"write: ['{glob}']")
    assert policy.writable(inside, True)
    assert not policy.writable(outside, True)


@pytest.mark.parametrize("glob", ["/etc/**", "../x", "src/../../x", "!src", "src\\a"])
def test_a_glob_that_cannot_be_meant_is_an_error_with_its_line(glob, tmp_path):
    with pytest.raises(InputError, match=r"p\.yaml:3: "):
        written(f"write:\n  - src\n  - '{glob}'", tmp_path)


@pytest.mark.parametrize(
    "path",
    [
        *("../a", "/etc/a", "/workspace2/a", "/workspace/../a", "a/../../a", "a\0", "", "."),
        *(
            ".git/config",
            "a/.GIT/hooks/x",
            ".GitHub/workflows/a.yml",
            "a/../.envrc",
            "a/.Env.local",
        ),
        *("Cafe\u0301/a", "./tests//Conftest.py"),
    ],
)
def test_no_spelling_gets_round_the_root_hide_or_protect(path):
    assert not may_write(written("protect: [tests/conftest.py, caf\u00e9]"), path)


def test_keys_are_hidden_only_when_untracked_and_env_files_always():
    policy = Policy.default()
    assert policy.readable("tests/server.pem", True)
    assert not policy.readable("tests/server.pem", False)
    assert not policy.readable("app/.env", True)
    assert policy.readable(".env.example", False)
    assert policy.readable(".github/workflows/ci.yml", True)


def test_only_defaults_can_be_taken_out_by_name():
    policy = written("""
        hide: [private]
        protect: [Makefile]
        unhide: [.env.test, private, .git]
        unprotect: [.github/ISSUE_TEMPLATE, Makefile]""")
    assert may_write(policy, ".env.test")
    assert may_write(policy, ".github/ISSUE_TEMPLATE/bug.md")
    for path in (".env", ".github/workflows/a.yml", "private/a", "Makefile", ".git/config"):
        assert not may_write(policy, path)


def test_what_may_not_be_read_may_not_be_written():
    policy = written("read: [src]")
    assert policy.writable("src/a", True)
    assert not policy.writable("lib/a", True)
    assert not may_write(policy, "lib/a")


def test_literal_protection_takes_thousands_of_odd_names():
    names = [f"tests/{n}/test_[a]*.py" for n in range(3000)]
    policy = Policy.default().protecting(names, "It is an existing test.", literal=True)
    assert policy.check_write(names[-1]).reason.endswith("It is an existing test.")
    assert may_write(policy, "tests/1/test_a.py")
    assert may_write(Policy.default(), names[-1])


def test_scratch_adds_roots_but_no_write_paths():
    policy = written("write: []\ninclude_ignored: [data]").with_scratch(["build/"])
    assert (policy.paths.roots, policy.has_write_paths) == (("build",), False)
    assert policy.is_scratch("build/a.o")
    assert not policy.writable("build/a.o", False)
    assert policy.paths.ignored.match("data/a.csv")


def test_the_default_lists_cover_what_runs_unasked_and_spare_ordinary_files():
    policy = Policy.default()
    protected = """buildspec.yml .woodpecker.yaml lefthook-local.yml .lintstagedrc.json mise.toml
        .mise.local.toml app.code-workspace pkg/.nvim.lua GEMINI.md pkg/CLAUDE.local.md
        opencode.json .kiro/hooks/a .agents/skills/a/SKILL.md"""
    secret = "infra/terraform.tfstate.backup AuthKey.p8 .env-prod .cargo/credentials .secrets.toml"
    ordinary = """docs/gemini.md src/agent.md build.yml src/secrets.py .cargo/config.toml
        .env.local.example .env.sample promise.toml src/jenkinsfile.py"""
    assert [path for path in protected.split() if policy.writable(path, True)] == []
    assert [path for path in secret.split() if policy.readable(path, False)] == []
    assert [path for path in ordinary.split() if not policy.writable(path, False)] == []
