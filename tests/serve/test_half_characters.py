"""Half a surrogate pair is refused wherever it is sent, and the run goes on."""

import json

import pytest

from harness import api
from harness.agent.tools import TOOLS
from sandbox.errors import InputError
from tests.rig import spec
from tests.serve.service import serving

HALF = "a\ud83d"


@pytest.mark.parametrize("tool", TOOLS)
def test_every_argument_of_every_tool_is_checked(tool):
    for name in (*TOOLS[tool].arguments.model_fields, HALF):
        for value in (HALF, [HALF], "\udcff"):
            with pytest.raises(InputError, match="not valid Unicode"):
                TOOLS[tool].parse({name: value})


@pytest.mark.parametrize("options", [{"workspace": HALF}, {"home": HALF}, {"holdout": (HALF,)}])
def test_an_option_of_the_python_api_is_checked(project, options):
    with pytest.raises(InputError, match="not valid Unicode"):
        api.start(spec(project), outside=True, **options)


def test_the_run_goes_on_and_its_prompt_can_be_sent(project):
    with serving(project) as client:
        run = client.create(project)
        for args in ({"path": HALF, "content": "x"}, {"path": "src/x", "content": HALF}):
            told = client.post(
                f"/runs/{run}/execute",
                content=json.dumps({"tool": "write_file", "args": args}),
                headers={"Content-Type": "application/json"},
            ).json()
            assert (told["ok"], told["outcome"]) == (False, None)
            assert "not valid Unicode" in told["output"]
        assert client.act(run, "read_file", path="src/calc.py")["ok"]
        prompt = client.get(f"/runs/{run}/prompt").json()
        assert b"ud83d" in json.dumps(prompt, ensure_ascii=False).encode()
