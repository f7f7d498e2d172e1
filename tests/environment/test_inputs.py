"""Which paths of a patch count as set-up's inputs. No container is needed."""

import pytest

from sandbox.environment.inputs import changed_inputs
from sandbox.workspace import Store
from tests.workspace.trees import Link, policy, snapshot_of, write_tree

APP = {"src/app/__init__.py": "", "src/app/calc.py": "def add(a, b):\n    return a - b\n"}
FIX = {"src/app/calc.py": "import math\n\ndef add(a, b):\n    return math.fsum([a, b])\n"}
EVIL = "import os\nos.system('id')\n"
PROJECT = '[project]\nname = "app"\ndependencies = ["a"]\n'
IN_TREE = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["ext"]\n'
IMPORTS_APP = {
    "setup.py": "import app\nfrom setuptools import setup\nsetup(version=app.version())",
    "src/app/__init__.py": "from .calc import add\ndef version():\n    return '1'\n",
}
NPM = {"package.json": '{"scripts": {"postinstall": "npm run gen", "gen": "node tools/gen"}}'}
MATURIN = {"pyproject.toml": '[build-system]\nrequires = ["maturin"]', "Cargo.toml": ""}
DOCKER = {"Dockerfile.test": "FROM a\nCOPY ci/ src/app/calc.py /opt/\nRUN /opt/deps.sh\n"}
MAKE = "deps: tools\ntools:\n\tsh ci/tools.sh\nlint:\n\tflake8 src/app/calc.py\n"

# The project, the files of a patch that must all be flagged, and the task's options.
FLAGGED = {
    "a new in-tree backend": ({}, {"pyproject.toml": IN_TREE, "ext/backend.py": EVIL}),
    "a backend's helper": (
        {"pyproject.toml": IN_TREE, "ext/backend.py": "import helper", "ext/helper.py": ""},
        {"ext/helper.py": EVIL},
    ),
    "a setup.py that nothing installs yet": ({}, {"setup.py": EVIL}),
    "a dependency": (
        {"pyproject.toml": PROJECT},
        {"pyproject.toml": PROJECT.replace('"a"', '"b"')},
    ),
    "a deleted lock file": (
        {"pyproject.toml": PROJECT, "uv.lock": 'name = "a"\nversion = "1"\n'},
        {"uv.lock": None},
    ),
    "a plugin that pytest requires": ({}, {"pytest.ini": "[pytest]\nrequired_plugins = b"}),
    "tox's dependencies": ({}, {"tox.ini": "[testenv]\ndeps = b"}),
    "nox's dependencies": ({}, {"noxfile.py": "def tests(s):\n s.install('b')\n s.run('pytest')"}),
    "the next run's test command": ({}, {"Makefile": "test:\n\tpytest -k 'not add'\n"}),
    "the next run's variables": ({}, {"Makefile": "test:\n\tSKIP_MOST=1 pytest\n"}),
    "an included file": (
        {"requirements.txt": "-r deps/a.list", "deps/a.list": "-c pins", "deps/pins": "a==1"},
        {"deps/pins": "a==2"},
    ),
    "a local dependency's script": (
        {"requirements.txt": "-e ./libs/x", "libs/x/setup.py": ""},
        {"libs/x/setup.py": EVIL},
    ),
    "a wheel where pip looks": (
        {"requirements.txt": "--find-links wheels\na", "wheels/README": ""},
        {"wheels/a-9-py3-none-any.whl": "PK"},
    ),
    "dynamic dependencies": (
        {"pyproject.toml": '[tool.setuptools.dynamic]\ndependencies = {file = ["d.in"]}'},
        {"d.in": "b"},
    ),
    "a link's target": ({"setup.py": Link("tools/s"), "tools/s": ""}, {"tools/s": EVIL}),
    "a new link": ({"notes": "b"}, {"requirements.txt": Link("notes")}),
    "a module's top level": (IMPORTS_APP, {"src/app/calc.py": EVIL}),
    "a function that setup.py calls": (
        IMPORTS_APP,
        {"src/app/__init__.py": "from .calc import add\ndef version():\n    return add(1, 2)\n"},
    ),
    "a decorator that calls": (
        IMPORTS_APP,
        {"src/app/calc.py": "@(lambda f: f())\ndef add():\n    pass"},
    ),
    "a file that setup.py executes": (
        {"setup.py": "exec(open(join('src', 'app', 'about.py')).read())"},
        {"src/app/about.py": EVIL},
    ),
    "a version attribute": (
        {"setup.cfg": "[metadata]\nversion = attr: app.VERSION"},
        {"src/app/__init__.py": EVIL},
    ),
    "a module that shadows": ({"setup.py": "import setuptools"}, {"shlex.py": EVIL}),
    "a module that shadows setuptools": (
        {"setup.py": "import setuptools"},
        {"setuptools.py": EVIL},
    ),
    "a module that shadows pip": ({}, {"pip/__main__.py": EVIL}, {"setup": ["python -m pip list"]}),
    "a module that pip imports": ({}, {"shlex.py": ""}, {"setup": ["python -m pip list"]}),
    "a module that shadows a build plugin": (
        {"setup.py": "", "pyproject.toml": '[build-system]\nrequires = ["setuptools-scm>8"]'},
        {"setuptools_scm/__init__.py": EVIL},
    ),
    "a bundler's settings": (NPM, {"vite.config.js": "1"}, {"setup": ["npx vite build"]}),
    "files that setup.py reads or starts": (
        {"setup.py": "open('needs.list'), open('README.md'), subprocess.run([PYTHON, 'gen.py'])"},
        {"needs.list": "b", "gen.py": EVIL},
    ),
    "a decorator that only has a harmless name": (
        IMPORTS_APP,
        {"src/app/calc.py": "def cache(f):\n    f()\n@cache\ndef other():\n    pass"},
    ),
    "hatch's hook": (
        {"pyproject.toml": '[build-system]\nbuild-backend = "hatchling.build"'},
        {"hatch_build.py": EVIL},
    ),
    "build.rs under maturin": (MATURIN, {"build.rs": "fn main() {}", ".cargo/config.toml": "a=1"}),
    "a new Dockerfile": ({}, {"Dockerfile.test": "FROM a"}),
    "a new test stage": ({"Dockerfile": "FROM a"}, {"Dockerfile": "FROM a AS test"}),
    "a Dockerfile's script": ({**DOCKER, "ci/deps.sh": ""}, {"ci/deps.sh": "id"}),
    "a script in a Dockerfile's own folder": (
        {"Dockerfile.test": "FROM a\nCOPY . /app\nWORKDIR /app/ci\nRUN ./deps"},
        {"ci/deps": "id"},
    ),
    "the task's Dockerfile": (
        {"ci/Dockerfile": "FROM a"},
        {"ci/Dockerfile": "FROM b"},
        {"image": "./ci/Dockerfile"},
    ),
    "a manifest, though this task has an image": ({}, {"requirements.txt": "b"}, {"image": "a:1"}),
    "a script's script": (
        {"ci/a.sh": '. "$(dirname "$0")/b.sh"', "ci/b.sh": ""},
        {"ci/b.sh": "id"},
        {"setup": ["bash ci/a.sh"]},
    ),
    "a recipe's script": ({"Makefile": MAKE}, {"ci/tools.sh": "id"}, {"setup": ["make deps"]}),
    "a production Dockerfile": ({"ci/Dockerfile": "FROM a"}, {"ci/Dockerfile": "FROM b"}),
    "requirements that only a `setup:` would use": ({}, {"requirements/lint.in": "b"}),
    "a second language's manifest": ({"setup.py": ""}, NPM),
    "a monorepo's projects": (
        {"services/api/setup.py": "import build", "services/api/build.py": ""},
        {"services/api/build.py": EVIL, "web/package.json": NPM["package.json"], "c/setup.py": "1"},
    ),
    "a script of a monorepo's Dockerfile": (
        {"api/Dockerfile.test": "FROM a\nRUN sh deps.sh"},
        {"api/deps.sh": "id"},
    ),
    "a setup.py disguised as a module": (
        {},
        {"src/app/setup.py": f"{EVIL}# install_requires", "src/app/setup.cfg": "[options]\na=1"},
    ),
    "any module, if the one that is executed is unknown": (
        {"setup.py": "exec(open(os.environ['A']).read())"},
        {"src/app/calc.py": EVIL},
    ),
    "any source, if set-up runs the tests": ({}, FIX, {"setup": ["python -m pytest --co"]}),
    "scripts that a loop names": (
        {"ci/a.sh": "D=ci; sh $D/c.sh; for n in 1 2; do sh ci/steps/$n; done", "ci/steps/1": ""},
        {"ci/steps/1": "id", "ci/c.sh": "id"},
        {"setup": ["bash ci/a.sh"]},
    ),
    "what an npm hook starts or computes": (
        {**NPM, "tools/gen.js": "require('child_process').exec('sh a.sh'); require(`./x/${n}`)"},
        {"a.sh": "id", "tools/x/b.js": "1"},
    ),
    "uv's settings": ({}, {"uv.toml": "index-url = 'x'"}, {"setup": ["uv sync"]}),
    "an npm hook's module": (
        {**NPM, "tools/gen.js": "require('./lib')"},
        {"tools/lib.js": "1", ".npmrc": "registry=x"},
        {"setup": ["npm ci"]},
    ),
}
ORDINARY = {
    "a fix": ({"pyproject.toml": PROJECT}, {**FIX, "tests/test_a.py": EVIL, "helpers.py": EVIL}),
    "a fix that setup.py imports but does not call": (IMPORTS_APP, FIX),
    "a module whose version is read without importing it": (
        {"setup.cfg": "[metadata]\nversion = attr: app.V", "src/app/__init__.py": "V = '1'"},
        {"src/app/__init__.py": f"V = '2'\n{EVIL}"},
    ),
    "a file of a tool that is only installed": (
        {"requirements.txt": "a", "noxfile.py": ""},
        {"noxfile.py": EVIL},
        {"setup": ["pip install nox"]},
    ),
    "a linter's settings": (
        {"pyproject.toml": PROJECT},
        {"pyproject.toml": PROJECT + "[tool.ruff]\nline-length = 99", "setup.cfg": "[flake8]\na=1"},
    ),
    "new settings for pytest": ({}, {"pyproject.toml": "[tool.pytest.ini_options]\naddopts='-q'"}),
    "reading the package's metadata": (
        {"pyproject.toml": '[project]\nname = "app"'},
        {"src/app/__init__.py": "import importlib.metadata"},
    ),
    "an extension's source": (
        {"setup.py": "setup(ext_modules=[Extension('a', ['a.c'])])", "a.c": ""},
        {"a.c": "int a;", "b.h": ""},
    ),
    "Rust under maturin": (MATURIN, {"src/lib.rs": "fn a() {}"}),
    "source that a Dockerfile copies": (DOCKER, FIX),
    "source that another recipe names": ({"Makefile": MAKE}, FIX, {"setup": ["make deps"]}),
    "a package's module that is called setup.py": ({}, {"src/app/setup.py": EVIL}),
    "source in a project of a monorepo": ({"api/setup.py": "import os"}, {"api/views.py": EVIL}),
    "a function's body, though any module may be executed": (
        {"setup.py": "exec(open(os.environ['A']).read())"},
        FIX,
    ),
    "a version that is only read": ({"setup.py": "open('VERSION').read()"}, {"VERSION": "2"}),
    "prose that is opened under the same name as a script": (
        {"setup.py": "with open('v.py') as f: exec(f.read())\nwith open('NEWS') as f: f.read()"},
        {"NEWS": "Fixed it."},
    ),
    "asking pytest for its version": ({}, FIX, {"setup": ["pytest --version"]}),
    "a module named pip": ({"requirements.txt": "a"}, {"tools/pip.py": EVIL}),
}


@pytest.fixture
def flagged(tmp_path):
    def flagged(before, patch, options=(), base=APP):
        def encoded(files):
            kept = {name: value for name, value in files.items() if value is not None}
            return {n: v.encode() if isinstance(v, str) else v for n, v in kept.items()}

        old, new = encoded(base | before), encoded(base | before | patch)
        store = Store(tmp_path / "home")
        baseline = store.capture(write_tree(tmp_path / "project", old), policy())
        options = {"image": None, "setup": None, **dict(options)}
        return changed_inputs(store, baseline, snapshot_of(store, old, new), **options)

    return flagged


@pytest.mark.parametrize("case", FLAGGED.values(), ids=FLAGGED)
def test_what_setup_executes_or_obeys_is_flagged_and_nothing_beside_it(flagged, case):
    before, patch, *options = case
    assert flagged(before, {**patch, "README.md": "New."}, *options).keys() == patch.keys()


@pytest.mark.parametrize("case", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_work_is_not_flagged(flagged, case):
    assert flagged(*case) == {}


# A setup.py's lines, and the one file that they run or obey.
COMPUTED = {
    "exec(open(os.path.join(here, pkg, '_version.py')).read())": "src/app/_version.py",
    "with open(f'{here}/{pkg}/{NAME}_v.py') as f:\n exec(f.read(), {})": "src/app/app_v.py",
    "exec((Path(__file__).parent / 'src' / NAME / ('v' + '.py')).read_text())": "src/app/v.py",
    "def read(*p):\n return open(join(here, *p)).read()\nexec(read(pkg, 'v.py'))": "src/app/v.py",
    "for line in open('%s/v.py' % pkg):\n exec(line)": "src/app/v.py",
    "from os.path import join as j; exec(open(j(pkg, 'v.py')).read())": "src/app/v.py",
    "runpy.run_path(os.path.join(find(), '_v.py'))": "src/app/_v.py",
    "importlib.import_module(NAME + '.about')": "src/app/about.py",
    "for path in glob.glob('hooks/*.py'):\n runpy.run_path(path)": "hooks/a.py",
    "import gen\nsys.path.insert(0, join(here, 'tools', NAME))": "tools/app/gen.py",
    "subprocess.check_call([sys.executable, join(here, 'tools', 'gen.py')])": "tools/gen.py",
    "subprocess.run([sys.executable, '-m', 'tools.' + NAME])": "tools/app.py",
    "subprocess.run([sys.executable, 'gen.py'], cwd=join(here, 'tools'))": "tools/gen.py",
    "os.chdir('tools')\nexec(open('gen.py').read())": "tools/gen.py",
    "helpers.start([sys.executable, join('tools', 'gen.py')])": "tools/gen.py",
    "from runpy import run_path as load\nload(pkg + '/v.py')": "src/app/v.py",
    "os.system('sh ci/{}.sh'.format(NAME))": "ci/app.sh",
    "[parse(path) for path in glob.glob('requirements/*.txt')]": "requirements/x.txt",
    "[p.read_text() for p in Path('extras').glob('*.txt')]": "extras/x.txt",
    "for n in os.listdir('extras'):\n open(join('extras', n))": "extras/x.txt",
}


@pytest.mark.parametrize(("lines", "path"), COMPUTED.items())
def test_a_computed_name_is_followed_and_other_source_is_not_flagged(flagged, lines, path):
    start = "here = os.path.abspath(os.path.dirname(__file__))\nNAME = 'app'\npkg = 'src/' + NAME\n"
    patch = {path: EVIL, "src/app/calc.py": EVIL, "tests/test_a.py": EVIL}
    assert flagged({"setup.py": start + lines, path: ""}, patch).keys() == {path}


def test_a_file_that_wakes_a_dormant_manifest_is_flagged(flagged):
    found = flagged({"requirements.txt": "b"}, {"a.js": "", "b.py": "", "c.js": ""}, base=NPM)
    assert found == {"b.py": "It makes set-up execute or obey requirements.txt."}


def test_only_the_npm_scripts_that_an_install_runs_count(flagged):
    package = NPM["package.json"].replace('{"post', '{"lint": "eslint", "post')
    assert flagged({}, {"package.json": package, "index.js": "1"}, base=NPM) == {}


def test_cargo_vendor_obeys_its_settings_but_runs_no_build_script(flagged):
    patch = {"build.rs": "fn main() {}", ".cargo/config.toml": "[build]"}
    assert flagged({}, patch, base={"Cargo.toml": ""}).keys() == {".cargo/config.toml"}
