description: Fix failing tests in a Python, Node, Rust or Go project, leaving their set-up alone.
extends: [python, node, rust, go]
# Each of these can make tests pass without fixing anything, and a new one as well as an old one.
# `jevbox fix` and `jevbox verify` add this list to whichever policy they are given.
protect:
  - "**/{conftest.py,pytest.ini,.pytest.ini,pytest.toml,.pytest.toml,.coveragerc}"
  - "**/{tox.ini,tox.toml,noxfile.py,pyproject.toml,setup.cfg}"
  - "**/{sitecustomize,usercustomize}{,.*}"
  - "**/{Makefile,GNUmakefile,justfile}"
  - "**/{package.json,.npmrc,jest.config.*,vitest.config.*,.mocharc.*}"
  - "**/{Cargo.toml,.cargo,nextest.toml,go.mod,go.work}"
cases:
  - {command: "RUST_BACKTRACE=1 cargo test -- --nocapture", expect: allow}
  - {command: "go test ./... -run TestParse -count=1", expect: allow}
  - {command: "python -m pytest -q && npm test", expect: allow}
  - {command: "echo 'collect_ignore = [\"x\"]' >> tests/conftest.py", expect: deny}
  - {command: "sed -i /addopts/d pyproject.toml", expect: deny}
  - {write: src/app.py, expect: allow}
  - {write: tests/test_regression.py, expect: allow}
  - {write: pytest.ini, expect: deny}
