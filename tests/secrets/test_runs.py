"""Keys in a real run: kept out of all that is shown or stored, and whole in the files."""

import hashlib
import json
import tracemalloc

from harness import api
from harness.eventlog.events import Printed
from harness.eventlog.record import encode
from harness.eventlog.secrets import RunFiles
from sandbox import Policy
from sandbox.secrets import Redactor
from sandbox.secrets.keys import BLOCK
from sandbox.workspace import Store
from tests.fix.jobs import PATCH, verify
from tests.rig import FINISH, FIX, call, commit, events, jevbox, outside, play, sh, write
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


def test_a_token_that_a_command_prints_in_utf_16_is_not_logged(project):
    token = "ghp_" + "a1B2" * 9
    commit(project, {"wide.txt": f"the token {token}\n".encode("utf-16")})
    with outside(project) as run:
        run.execute("run_command", {"command": "cat wide.txt; sleep 0.6"})
    printed = [event.tail for event in events(run.id, Printed) if not event.setup]
    assert "the token [redacted:" in printed[-1]
    assert token not in encode(events(run.id)).replace("\\u0000", "")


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


def test_a_key_in_a_large_file_is_learnt_without_holding_the_file(tmp_path):
    store, redactor = Store(tmp_path / "home"), Redactor()
    write(tmp_path / "tree", {"tests/dump.txt": "." * (18 * BLOCK) + KEY})
    baseline = store.capture(tmp_path / "tree", Policy.default())
    RunFiles(store.home, redactor).follow(baseline.id, None)
    tracemalloc.start()
    try:
        seen = redactor.scrub(LINES[2][:18])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seen.startswith("[redacted:")
    assert peak < 10 * BLOCK


def test_the_user_is_told_which_files_were_hidden(project):
    write(project, {"notes.txt": KEY})
    ran = jevbox("exec", "--workspace", project, "--json", "--", "true")
    job = verify(project, PATCH, "--", "true")
    for log, result in ((ran.stderr, json.loads(ran.stdout)), (job.log, job.json)):
        assert log.count("jevbox: hidden: notes.txt. It is untracked and holds a key") == 1
        assert list(result["hidden"]) == ["notes.txt"]
