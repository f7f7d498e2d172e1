import os

import pytest

from sandbox.environment import Additions, detect
from sandbox.environment.dependencies import dependencies
from sandbox.environment.plan import make_plan
from sandbox.errors import InputError

PACKAGE = '[build-system]\nrequires = ["x"]\n[project]\nname = "p"\n'
UV_SYNC = "uv sync --active --inexact --python=/opt/venv"
# The files, and what the commands hold, in order.
INSTALLS = {
    "dependencies": ({"pyproject.toml": PACKAGE + 'dependencies = ["a"]'}, ["install -e ."]),
    "an application, with a BOM and CRLF": (
        {"pyproject.toml": '\ufeff[project]\r\ndependencies = ["a"]\r\n'},
        ["install -r pyproject.toml"],
    ),
    "a test extra before a dev one": (
        {"pyproject.toml": PACKAGE + 'optional-dependencies = {dev = ["a"], tests = ["b"]}'},
        ["install -e '.[tests]'"],
    ),
    "a group, however it is spelt": (
        {"pyproject.toml": '[dependency-groups]\nUnit_Tests = ["a"]'},
        ["install --group=Unit_Tests"],
    ),
    "uv's lock file": ({"pyproject.toml": PACKAGE, "uv.lock": ""}, [UV_SYNC]),
    "uv's sources": ({"pyproject.toml": PACKAGE + "[tool.uv.sources]"}, [UV_SYNC]),
    "uv's workspace": ({"pyproject.toml": PACKAGE + "[tool.uv.workspace]"}, ["--all-packages"]),
    "a Poetry application": (
        {"pyproject.toml": "[tool.poetry.group.test.dependencies]\na = '1'"},
        ["poetry install --no-interaction --with=test --no-root"],
    ),
    "PDM": (
        {"pyproject.toml": PACKAGE + "[tool.pdm.dev-dependencies]\ntest = ['a']"},
        ["pdm install --group=test"],
    ),
    "setup.py": (
        {"setup.py": "setup(extras_require={'test': ['a']}, tests_require=['b[c]'])"},
        ["install -e '.[test]'", "install 'b[c]'"],
    ),
    "setup.cfg": ({"setup.cfg": "[options]\ninstall_requires =\n  a\n"}, ["install -e ."]),
    "requirements files": (
        {"requirements.txt": "a", "requirements-dev.txt": "b", "requirements/test.txt": "c"},
        ["-r requirements.txt", "-r requirements/test.txt"],
    ),
    "a plugin that addopts needs": (
        {"pytest.ini": "[pytest]\naddopts = --cov"},
        ["install pytest pytest-cov"],
    ),
    "plugins that pytest's table needs": (
        {
            "pyproject.toml": """
                [tool.pytest]
                  ini_options.addopts = [
                "-n", "auto",  # not --cov
                ]
                  ini_options.required_plugins = ["a>1", "--index-url=x"]
            """
        },
        ["install pytest pytest-xdist 'a>1'"],
    ),
    "a minversion in pytest.ini": ({"pytest.ini": "[pytest]\nminversion = 8.0"}, ["pytest"]),
    "an endless minversion": ({"pytest.ini": "[pytest]\nminversion = " + "9" * 5000}, ["pytest"]),
    "settings that only pytest 9 reads": ({".pytest.toml": "[pytest]\nstrict = true"}, ["pytest"]),
    "a newer pytest": ({"requirements.txt": "pytest>=8"}, ["-r requirements.txt"]),
    "another Python, which lacks Debian's pytest": ({".python-version": "3.13"}, ["pytest"]),
    "its own metadata": (
        {"pyproject.toml": PACKAGE, "p/__init__.py": "from importlib.metadata import version"},
        ["install -e ."],
    ),
    "a malformed manifest, for uv to explain": ({"pyproject.toml": "[project"}, ["install -e ."]),
}


def declared(folder):
    return dependencies(detect(folder), folder)


@pytest.mark.parametrize(("files", "endings"), INSTALLS.values(), ids=INSTALLS)
def test_what_python_projects_declare_is_installed(project, files, endings):
    found = declared(project({"a.py": "", **files})).commands
    commands = [each.removesuffix(" || python -Ic 'import pytest'") for each in found]
    wanted = [each for each in commands if each != "uv pip install pytest" or endings == ["pytest"]]
    assert all(c.endswith(end) for c, end in zip(wanted[:-1], endings, strict=True)), commands


@pytest.mark.parametrize(
    "name",
    [
        "test-requirements.txt",
        "requirements.dev.txt",
        "tests/requirements.txt",
        "requirements/ci.in",
    ],
)
def test_test_requirements_are_found_under_their_usual_names(project, name):
    assert f"uv pip install -r {name}" in declared(project({"a.py": "", name: "a"})).commands


def test_a_source_folder_that_cannot_exist_is_left_off_the_path(project):
    folder = project({"pyproject.toml": 'tool.maturin.python-source = "a\\u0000"'})
    assert detect(folder).env == {"PYTHONPATH": "/workspace"}


@pytest.mark.parametrize(
    "files",
    [{}, {"pyproject.toml": PACKAGE}, {"requirements.txt": "# tests\npytest>=6\n"}],
)
def test_a_project_with_nothing_to_install_needs_only_a_path(project, files):
    folder = project({"src/p/__init__.py": "", **files})
    assert detect(folder).test_command == "pytest -q"
    assert detect(folder).env == {"PYTHONPATH": "/workspace/src:/workspace"}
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
            ["# nodejs", "# npm", "npm --version"],
        ),
        (
            {"package.json": '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}}'},
            "npm test",
            ["# npm", "npm install"],
        ),
        (
            {"package.json": "{}", "pnpm-lock.yaml": ""},
            "node",
            ["", "", "# pnpm 10", "pnpm install"],
        ),
        (
            {"package.json": '{"packageManager": "yarn@4.1.0", "engines": {"node": ">=22"}}'},
            "node --test",
            ["# node >=24, from conda-forge", "# yarn 4", "yarn install"],
        ),
        (
            {"Cargo.toml": "", "requirements.txt": "a"},
            "cargo test",
            ["# gcc", "cargo-web", "vendor"],
        ),
        ({"go.mod": ""}, "go test", ["# gcc", "golang-go", "go mod download"]),
    ],
)
def test_other_languages_get_their_toolchain_first(project, files, command, steps):
    folder = project(files)
    assert detect(folder).test_command.startswith(command)
    plan = make_plan(folder, None, None)
    commands = [*plan.layers, *plan.commands]
    assert all(step in text for step, text in zip(steps, commands, strict=True))


@pytest.mark.parametrize("files", [{}, {"a.py": ""}])
@pytest.mark.parametrize("command", ["make test", "cd sub && CC=cc make check", "true\nmake"])
def test_a_toolchain_that_the_test_command_starts_is_installed(project, files, command):
    folder = project({"Makefile": "test:", **files})
    [install] = make_plan(folder, None, None, command).layers
    assert "recommends make\n" in install
    assert make_plan(folder, None, None, "pytest -k make").layers == ()
    assert make_plan(folder, "mine:1", None, command).layers == ()
    assert make_plan(folder, None, [], command).layers == ()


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


def test_additions_come_after_what_is_detected(project):
    folder = project({"a.py": "", "requirements.txt": "a", ".python-version": "3.12", "x.sh": ""})
    more = Additions({"python": "3.13"}, ("libpq-dev",), ("sh x.sh",), {"PYTHONPATH": "mine"})
    plan = make_plan(folder, None, None, None, more)
    assert (plan.commands[0], plan.commands[-1]) == (
        "uv pip install -r requirements.txt",
        "sh x.sh",
    )
    assert [layer.partition(",")[0] for layer in plan.layers] == ["# python 3.13", "# libpq-dev"]
    assert (plan.env, "x.sh" in plan.inputs) == ({"PYTHONPATH": "mine"}, True)
    with pytest.raises(InputError, match="default image only"):
        make_plan(folder, "mine:1", None, None, more)


@pytest.mark.parametrize(
    ("files", "versions"),
    [
        ({"pyproject.toml": "project.name = 'a'\nrequires-python = '>=3.9'"}, {}),
        ({"pyproject.toml": "[project]\nrequires-python = '>=3.13.0'"}, {"python": "3.13"}),
        ({"pyproject.toml": "[project]\nrequires-python = '>=3.11.4'"}, {"python": "3.11"}),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '~3.9'"}, {"python": "3.9"}),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.12'"}, {"python": "3.12"}),
        ({"setup.cfg": "[options]\npython_requires = <3.11"}, {"python": "3.10"}),
        ({"a.py": "", ".python-version": "\ufeff# ours\r\n3.12.4 \r\n"}, {"python": "3.12"}),
        ({"a.py": "", ".python-version": "./bin/python"}, {}),
        ({"Cargo.toml": 'rust-version = "1.60"'}, {}),
        ({"Cargo.toml": 'rust-version = "1.88"'}, {"rust": ">=1.96"}),
        ({"Cargo.toml": "", "rust-toolchain.toml": "toolchain.channel = '1.80'"}, {"rust": "1.80"}),
        ({"Cargo.toml": "", "rust-toolchain": "stable\n"}, {"rust": ">=1.96"}),
        ({"go.mod": "go 1.18"}, {}),
        ({"go.mod": "module a\n\ngo 1.22.0"}, {"go": ">=1.26"}),
        ({"go.mod": "go 1.40.2"}, {"go": ">=1.40.2"}),
        ({"package.json": "{}", ".nvmrc": "v22.3.0"}, {"node": "22"}),
        ({"package.json": '{"engines": {"node": ">=14"}}'}, {}),
    ],
)
def test_a_toolchain_is_chosen_only_where_debians_will_not_do(project, files, versions):
    assert detect(project(files)).toolchains == versions


def test_a_django_site_is_tested_through_manage_py(project):
    folder = project({"manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'a')"})
    assert detect(folder).test_command == "python manage.py test"
    project({"site/settings.py": "BACKEND = 'a.CompressedManifestStaticFilesStorage'"})
    assert detect(folder).test_command.startswith("python manage.py collectstatic")
    project({"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = a"})
    assert detect(folder).test_command == "pytest -q"
