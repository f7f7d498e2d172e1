import os
import shlex

import pytest

from sandbox.environment import detect
from sandbox.environment.dependencies import dependencies
from sandbox.environment.plan import make_plan
from sandbox.environment.poetry import poetry_requirements
from sandbox.errors import InputError

PACKAGE = '[build-system]\nrequires = ["x"]\n[project]\nname = "p"\n'
POETRY = """
    [tool.poetry]
    package-mode = false
    [tool.poetry.dependencies]
    python = "^3.9"
    a = "^0.2.3"
    b = {version = "~1.2", extras = ["x"]}
    c = {version = "*", optional = true}
    [tool.poetry.group.dev.dependencies]
    d = "1.0"
    mypy = "*"
"""
INSTALLS = {
    "dependencies": ({"pyproject.toml": PACKAGE + 'dependencies = ["a"]'}, "-e ."),
    "a BOM and CRLF": ({"pyproject.toml": '\ufeff[project]\r\ndependencies = ["a"]\r\n'}, "a"),
    "a test extra before a dev one": (
        {"pyproject.toml": PACKAGE + 'optional-dependencies = {dev = ["a"], tests = ["b"]}'},
        "-e .[tests]",
    ),
    "groups that include each other": (
        {
            "pyproject.toml": """
                [dependency-groups]
                test = ["a", {include-group = "more"}]
                more = ["b>1", "--index-url=x", {include-group = "test"}]
            """
        },
        "a b>1",
    ),
    "poetry": ({"pyproject.toml": POETRY}, "d==1.0 a>=0.2.3,<0.3 b[x]>=1.2,<1.3"),
    "setup.py": (
        {"setup.py": "setup(extras_require={'test': ['a']}, tests_require=['b[c]'])"},
        "-e .[test] b[c]",
    ),
    "setup.cfg": ({"setup.cfg": "[options]\ninstall_requires =\n  a\n"}, "-e ."),
    "requirements files": (
        {"requirements.txt": "a", "requirements-dev.txt": "b", "requirements/test.txt": "c"},
        "-r requirements/test.txt -r requirements.txt",
    ),
    "tox": (
        {"tox.ini": "[testenv]\ndeps =\n a\n py27: b\n -r{toxinidir}/more.txt", "more.txt": "c"},
        "a -r more.txt",
    ),
    "a plugin that addopts needs": ({"pytest.ini": "[pytest]\naddopts = --cov"}, "pytest-cov"),
    "plugins that pytest's table needs": (
        {
            "pyproject.toml": """
                [tool.pytest]
                  ini_options.addopts = [
                "-n", "auto",  # not --cov
                ]
                  ini_options.required_plugins = ["a>1"]
            """
        },
        "pytest-xdist a>1",
    ),
    "a minversion in pytest.ini": ({"pytest.ini": "[pytest]\nminversion = 8.0"}, ""),
    "an endless minversion": ({"pytest.ini": "[pytest]\nminversion = " + "9" * 5000}, ""),
    "settings that only pytest 9 reads": ({".pytest.toml": "[pytest]\nstrict = true"}, ""),
    "a newer pytest": ({"requirements.txt": "pytest>=8"}, "-r requirements.txt"),
    "its own metadata": (
        {"pyproject.toml": PACKAGE, "p/__init__.py": "from importlib.metadata import version"},
        "-e .",
    ),
    "a malformed manifest, for pip to explain": ({"pyproject.toml": "[project"}, "-e ."),
}


def declared(folder):
    return dependencies(detect(folder), folder)


@pytest.mark.parametrize("case", INSTALLS)
def test_what_python_projects_declare_is_installed(project, case):
    files, arguments = INSTALLS[case]
    found = declared(project({"a.py": "", **files}))
    assert shlex.split(found.commands[-1])[7:] == arguments.split()


@pytest.mark.parametrize(
    ("value", "requirements"),
    [
        (">= 1.0 <2", ["a>=1.0,<2"]),
        ("^1.2, !=1.5", ["a>=1.2,<2,!=1.5"]),
        ("^1 || ^2", ["a"]),
        ({"url": "https://example.invalid/a.whl"}, ["a @ https://example.invalid/a.whl"]),
        ({"path": "lib/a", "extras": ["x"]}, ["./lib/a[x]"]),
        ({"version": "*", "platform": "win32"}, ['a ; (sys_platform == "win32")']),
        (
            [{"version": "0.8", "python": "<3.7"}, {"version": "1.*", "python": "3.7 || >3.8.1"}],
            [
                'a==0.8 ; (python_version < "3.7")',
                'a==1.* ; (python_version == "3.7" or python_full_version > "3.8.1")',
            ],
        ),
    ],
)
def test_a_poetry_dependency_keeps_its_source_and_conditions(value, requirements):
    assert poetry_requirements({"a": value}) == requirements


def test_a_source_folder_that_cannot_exist_is_left_off_the_path(project):
    folder = project({"pyproject.toml": 'tool.maturin.python-source = "a\\u0000"'})
    assert detect(folder).env == {"PYTHONPATH": "/workspace"}


@pytest.mark.parametrize(
    "files",
    [{}, {"pyproject.toml": PACKAGE}, {"requirements.txt": "# tests\npytest>=6\n"}],
)
def test_a_project_with_nothing_to_install_needs_only_a_path(project, files):
    folder = project({"src/p/__init__.py": "", **files})
    assert detect(folder) == ("python", "pytest -q", {"PYTHONPATH": "/workspace/src:/workspace"})
    assert declared(folder).commands == ()


def test_a_folder_that_would_hide_the_standard_library_stays_off_the_path(project):
    assert detect(project({"random.py": ""})).env == {}


def test_a_lone_tests_file_is_named(project):
    assert detect(project({"tests.py": ""})).test_command == "pytest -q tests.py"


def test_a_version_from_tags_gets_a_tag(project):
    files = {"pyproject.toml": PACKAGE + "[tool.setuptools_scm]", "PKG-INFO": "Version: 1.2\n"}
    assert declared(project(files)).commands[0].endswith("git tag v1.2")


def test_manifests_include_nested_requirements_and_compiled_sources(project):
    files = {"setup.py": "setup(ext_modules=[])", "p/x.c": "", "requirements.txt": "-r r/a.txt"}
    found = declared(project({**files, "r/a.txt": "-r ../requirements.txt\nb", "p/y.py": ""}))
    assert found.manifests == ("p/x.c", "r/a.txt", "requirements.txt", "setup.py")


def test_links_out_of_the_project_and_fifos_are_not_read(project, tmp_path):
    folder = project({"a.py": ""})
    (tmp_path / "outside.txt").write_text("secret")
    (folder / "requirements.txt").symlink_to(tmp_path / "outside.txt")
    os.mkfifo(folder / "pyproject.toml")
    assert (declared(folder).manifests, declared(folder).commands) == ((), ())


@pytest.mark.parametrize(
    ("files", "command", "steps"),
    [
        (
            {"package.json": '{"scripts": {"test": "node --test"}}'},
            "node --test",
            ["nodejs", "npm", "npm --version"],
        ),
        (
            {"package.json": '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}'},
            "npm test",
            ["recommends npm", "npm install"],
        ),
        ({"Cargo.toml": "", "requirements.txt": "a"}, "cargo test", ["cargo-web", "cargo vendor"]),
        ({"go.mod": ""}, "go test", ["golang-go", "go mod download"]),
    ],
)
def test_other_languages_get_their_toolchain_first(project, files, command, steps):
    folder = project(files)
    assert detect(folder).test_command.startswith(command)
    commands = make_plan(folder, None, None).commands
    assert all(step in text for step, text in zip(steps, commands, strict=True))


@pytest.mark.parametrize("files", [{}, {"a.py": ""}])
@pytest.mark.parametrize("command", ["make test", "cd sub && CC=cc make check", "true\nmake"])
def test_a_toolchain_that_the_test_command_starts_is_installed(project, files, command):
    folder = project({"Makefile": "test:", **files})
    [install] = make_plan(folder, None, None, command).commands
    assert "recommends make &&" in install
    assert make_plan(folder, None, None, "pytest -k make").commands == ()
    assert make_plan(folder, "mine:1", None, command).commands == ()
    assert make_plan(folder, None, [], command).commands == ()


def test_an_unknown_project_is_none(project):
    assert detect(project({"notes.txt": ""})) is None


def test_setup_and_image_override_what_is_detected(project):
    folder = project({"a.py": "", "requirements.txt": "a", "build.sh": ""})
    assert make_plan(folder, "mine:1", None).commands == ()
    assert make_plan(folder, None, []).commands == ()
    plan = make_plan(folder, None, ["sh build.sh"])
    assert (plan.commands, plan.inputs) == (("sh build.sh",), ("build.sh", "requirements.txt"))


def test_a_dockerfile_is_used_only_if_it_is_for_tests_or_named(project):
    folder = project({"Dockerfile": "FROM a AS production\n"})
    assert make_plan(folder, None, None).base is None
    assert make_plan(folder, "./Dockerfile", None).base.path == "Dockerfile"
    project({"Dockerfile": "FROM a AS test\nFROM a\n"})
    assert make_plan(folder, None, None).base.target == "test"
    with pytest.raises(InputError, match="no file"):
        make_plan(folder, "../Dockerfile", None)
