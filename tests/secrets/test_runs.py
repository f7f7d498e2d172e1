"""Keys in a real run: kept out of all that is shown or stored, and whole in the files."""

import hashlib
import json

from harness import api
from harness.state.record import encode
from tests.rig import FINISH, FIX, call, commit, events, outside, play, sh
from tests.secrets.dummies import KEY, LINES, body, pem, shown

OTHER = body(seed=1)


def test_no_tool_shows_a_key_even_after_a_resume(project):
    commit(project, {"deploy.pem": KEY, "account.json": json.dumps({"key": pem(OTHER)})})
    made = body(seed=2)
    looks = [
        ("read_file", {"path": "deploy.pem", "start_line": 2, "end_line": 4}),
        ("search", {"pattern": r"^\S{64}$"}),
        ("run_command", {"command": "sed -n 5p deploy.pem; tail -2 deploy.pem"}),
        ("run_command", {"command": "cut -c 100-300 account.json"}),
        ("run_command", {"command": "sed -n 3p src/made.txt"}),
    ]
    with outside(project) as run:
        assert run.execute("write_file", {"path": "src/made.txt", "content": pem(made)}).ok
        assert pem(made).replace("\n", "\n+")[:-1].encode() in run.patch()
        run.cancel()
    with api.resume(run.id) as run:
        for tool, args in looks:
            assert "[redacted:" in run.execute(tool, args).output
        seen = encode([run.prompt().messages, events(run.id)])
    assert not shown([*LINES, *OTHER, *made], seen)


def test_a_fixture_keeps_its_key_while_the_model_edits_around_it(project):
    fixture = f'NAME = "old"\nKEY = """{KEY}"""\n'
    commit(project, {"src/fixture.py": fixture})
    edited = fixture.replace('"old"', '"new"')
    script = [
        sh("tail -n +4 src/fixture.py"),
        call("read_file", path="src/fixture.py"),
        call("edit_file", path="src/fixture.py", old='"old"', new='"new"'),
        FIX,
        FINISH,
    ]
    digest = hashlib.sha256(edited.encode()).hexdigest()
    played = play(project, script, verify=f"sha256sum src/fixture.py | grep -q {digest}")
    assert played.result.applied
    assert (project / "src/fixture.py").read_text() == edited
    assert not shown(LINES, json.dumps(played.requests))
