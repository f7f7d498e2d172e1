"""Set-up on the real engine. No test here reaches a package index."""

import shutil
import subprocess
import sys
import threading
import time
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sandbox import EngineError, InputError, Sandbox, SandboxLost
from sandbox.environment import Environment, prepare
from sandbox.environment.cache import forget, unused
from tests.containers import containers
from tests.runtime.stages import eventually

SECRET = "hunter2-" + "swordfish"
BACKEND = """
    import os, pathlib, zipfile

    def build_editable(folder, *_, **__):
        assert os.environ["PIP_EXTRA_INDEX_URL"] == "https://index.invalid/simple"
        assert not os.path.exists(".env")
        pathlib.Path("src/app/_version.py").write_text("VERSION = 7")
        pathlib.Path("src/app/__init__.py").write_text("overwritten by the build")
        os.makedirs("build/lib", exist_ok=True)
        pathlib.Path("build/lib/app.py").touch()
        with zipfile.ZipFile(f"{folder}/app-7-py3-none-any.whl", "w") as wheel:
            info = "app-7.dist-info"
            metadata = "Metadata-Version: 2.1\\nName: app\\nVersion: 7\\nRequires-Dist: tiny"
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
        return "app-7-py3-none-any.whl"
"""
PYPROJECT = """
    build-system = {requires = [], build-backend = "backend", backend-path = ["."]}
    project = {name = "app", version = "7", dependencies = ["tiny"]}
"""


@pytest.fixture
def run_id():
    return uuid.uuid4().hex


@pytest.fixture
def prepared(jev_home, run_id, image):
    """`prepare` with the usual arguments. The images that it builds are removed afterwards."""
    tags = set()

    def prepared(folder, **options):
        def fill(copy):
            hidden = shutil.ignore_patterns(".env")
            shutil.copytree(folder, copy, symlinks=True, ignore=hidden, dirs_exist_ok=True)

        environment = prepare(
            folder, **{"fill": fill, "home": jev_home, "run_id": run_id, **options}
        )
        tags.add(environment.image)
        return environment

    yield prepared
    containers(run_id)  # waits for closed sandboxes to go, as they hold their image
    for tag in tags:
        if tag and tag.startswith("jevbox-env:"):
            forget(jev_home, tag)


def never(_):
    pytest.fail("the project was copied")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder with one wheel, as the host's only package index."""
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"https://me:{SECRET}@index.invalid/simple")


@pytest.mark.timeout(900)
def test_a_project_is_set_up_once_and_its_staged_code_is_what_runs(
    project, prepared, index, engine, run_id, jev_home, tmp_path
):
    files = {"backend.py": BACKEND, "src/app/__init__.py": "STATE = 'old'", ".env": "KEY=1"}
    folder = project({**files, "pyproject.toml": f"{PYPROJECT}    # {run_id}"})
    said = []
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: prepared(folder, progress=said.append), range(2))
    assert first == second
    assert said.count("Saving the environment") == 1
    assert first.generated_paths == ("src/app/__init__.py", "src/app/_version.py")
    assert containers(run_id) == []

    record = f"{engine.api.inspect_image(first.image)} {engine.api.history(first.image)} {said}"
    assert SECRET not in record
    assert "PIP_" not in record

    project({"src/app/__init__.py": "STATE = 'new'"})
    assert prepared(folder, fill=never) == first
    code = "import app, app._version as v, tiny; print(app.STATE, v.VERSION, tiny.ANSWER)"
    with Sandbox(folder) as box:
        assert box.run_trusted(["python", "-c", code]).stdout == "new 7 42\n"
        assert box.run_trusted(f"grep -rls {SECRET} /opt /root /run /etc/pip.conf").stdout == ""
        assert not box.snapshot

    said.clear()
    elsewhere = prepared(folder, home=tmp_path / "other-home", progress=said.append)
    assert (elsewhere.image, said) == (first.image, [])
    assert (elsewhere.generated / "src/app/_version.py").read_text() == "VERSION = 7"

    assert first.image in unused(jev_home, -60)
    assert first.image not in unused(jev_home, 3600) + unused(tmp_path / "a-third-home", -60)


def test_nothing_to_install_needs_no_copy_and_no_new_image(project, prepared, image):
    folder = project({"src/app.py": "", "pyproject.toml": "[project]\nname = 'app'"})
    env = {"PYTHONPATH": "/workspace/src:/workspace"}
    assert prepared(folder, fill=never) == Environment(image, env)
    project({"requirements.txt": "tiny"})
    assert prepared(folder, fill=never, image="mine:1") == Environment("mine:1", env)
    assert prepared(folder, fill=never, backend="bwrap") == Environment(None, env)
    with pytest.raises(InputError, match="docker backend"):
        prepared(folder, backend="bwrap", setup=["true"])


def test_a_named_image_loads_nothing_that_plans_or_builds(project):
    code = """if True:
        import pathlib, sys
        from sandbox.environment import prepare
        folder = pathlib.Path(sys.argv[1])
        prepare(folder, fill=id, image="mine:1", home=folder, run_id="a")
        print(*sys.modules)
    """
    argv = [sys.executable, "-c", code, project({"a.py": "", "requirements.txt": "a"})]
    loaded = {name.rpartition(".")[2] for name in subprocess.check_output(argv, text=True).split()}
    assert "detection" in loaded
    assert not loaded & {
        "plan",
        "requirements",
        "installer",
        "choice",
        "tarfile",
        "tomllib",
        "configparser",
    }


def test_a_failed_setup_shows_its_output_without_secrets(project, prepared, index, run_id):
    folder = project({"a.txt": "mine"})
    with pytest.raises(EngineError, match="exit code 3") as caught:
        prepared(folder, setup=["rm a.txt; echo $PIP_EXTRA_INDEX_URL; exit 3"])
    assert "https://index.invalid" in str(caught.value)
    assert SECRET not in str(caught.value)
    assert (folder / "a.txt").read_text() == "mine"
    assert containers(run_id) == []


def test_setup_has_a_deadline(project, prepared, run_id):
    with pytest.raises(EngineError, match="did not finish in 1 s"):
        prepared(project({}), setup=["sleep 3000"], timeout=1)
    assert containers(run_id) == []


def test_closing_a_sandbox_cuts_its_setup_short(project, image, run_id):
    def close_at_the_sleep(line):
        if "sleep" in line:
            threading.Timer(0.3, box.close).start()

    box = Sandbox(project({}), setup=["sleep 3000"], run_id=run_id, progress=close_at_the_sleep)
    with pytest.raises(SandboxLost, match="closed"):
        box.start()
    assert containers(run_id) == []


def test_closing_a_sandbox_ends_its_wait_for_another_setup(project, image, run_id):
    folder, begun = project({}), threading.Event()
    options = {"setup": ["sleep 3000"], "run_id": run_id}
    first = Sandbox(folder, **options, progress=lambda _: begun.set())
    second = Sandbox(folder, **options, progress=lambda _: second.close())
    with ThreadPoolExecutor(1) as pool, closing(first):
        starting = pool.submit(first.start)
        assert begun.wait(120)
        with pytest.raises(SandboxLost, match="closed"):
            second.start()
        assert not starting.done()


def test_closing_a_sandbox_ends_a_silent_step_of_its_dockerfile(project, image, engine, run_id):
    def steps():
        return [row for row in engine.api.containers(all=True) if run_id in row["Command"]]

    box = Sandbox(project({"Dockerfile.test": f"FROM {image}\nRUN sleep 3000 # {run_id}"}))
    with ThreadPoolExecutor(1) as pool, closing(box):
        starting = pool.submit(box.start)
        eventually(lambda: any(row["State"] == "running" for row in steps()))
    assert isinstance(starting.exception(), SandboxLost)
    eventually(lambda: not steps())


def test_a_killed_setup_leaves_no_container(project, image, run_id, jev_home):
    code = f"""if True:
        import pathlib, sys
        from sandbox.environment import prepare
        prepare(pathlib.Path(sys.argv[1]), fill=id, setup=["true", "sleep 3000"], run_id="{run_id}",
                home=pathlib.Path(sys.argv[2]), progress=lambda line: print(line, flush=True))
    """
    argv = [sys.executable, "-c", code, project({}), jev_home]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("sleep 3000" in line for line in process.stdout)
            assert len(containers(run_id)) == 1
        finally:
            process.kill()
    deadline = time.monotonic() + 120
    while containers(run_id):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_dockerfile_is_built_from_readable_files_only(project, prepared, image, run_id):
    folder = project({".env": "KEY=1", "Dockerfile.test": f"FROM {image}\nCOPY .env /{run_id}"})
    with pytest.raises(EngineError, match=r"(?s)Dockerfile.test did not build.*\.env"):
        prepared(folder)
    project({"Dockerfile.test": f"FROM {image}\nENV BUILT={run_id}"})
    with Sandbox(folder, environment=prepared(folder)) as box:
        assert box.run_trusted("echo $BUILT").stdout == f"{run_id}\n"


def test_a_dockerignore_counts_only_if_it_lies_in_the_project(
    project, prepared, image, run_id, tmp_path
):
    folder = project({"a.txt": "", "Dockerfile.test": f"FROM {image}\nCOPY a.txt /{run_id}"})
    (folder / ".dockerignore").write_bytes(b"\xef\xbb\xbfa.txt\r\n# caf\xe9\r\n")
    with pytest.raises(EngineError, match=r"(?s)did not build.*a\.txt"):
        prepared(folder)
    (folder / ".dockerignore").rename(tmp_path / "outside")
    (tmp_path / "outside").write_text("a.txt")
    (folder / ".dockerignore").symlink_to(tmp_path / "outside")
    assert prepared(folder).image.startswith("jevbox-env:")


def test_a_malformed_dockerignore_is_named(project, prepared, image):
    folder = project({".dockerignore": "[z-a]", "Dockerfile.test": f"FROM {image}"})
    with pytest.raises(InputError, match=r"\.dockerignore .* z-a"):
        prepared(folder)
