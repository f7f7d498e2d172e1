"""`jevbox mcp`, with the SDK's own client."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from harness.agent.tools import TOOLS
from harness.eventlog.events import Acted
from harness.serve.host_paths import translated
from harness.serve.mcp import STATE, Tools
from harness.serve.pool import Pool
from tests.containers import containers
from tests.rig import FIXED, events, jevbox, launched, outside, task_file, until, write
from tests.serve.service import ASKING, EDIT, serving

NOISY = "print('loading')\ndef register(hooks):\n    hooks.listener(lambda record: print('seen'))\n"


def status(run="last"):
    return json.loads(jevbox("status", run, "--json").stdout)


async def said(client, tool, **args):
    result = await client.call_tool(tool, args)
    return not result.is_error, result.content[0].text


def test_the_sdks_client_fixes_a_bug_over_stdio_in_a_resumed_run(project):
    with outside(project, verify="pytest -q") as run:
        run.cancel()
    words = ["-m", "harness", "mcp", "--resume", run.id]
    server = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))

    async def work():
        async with Client(server) as client:
            hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
            assert list(hints) == list(TOOLS)
            assert hints["read_file"].read_only_hint and hints["write_file"].destructive_hint
            assert "Make add() add." in client.instructions
            assert client.instructions.startswith("Call `finish` when")
            assert not containers(run.id)
            assert await said(client, "edit_file", **EDIT) == (True, "Edited src/calc.py: line 2.")
            shown = (await client.read_resource(STATE)).contents[0].text
            assert "Changed so far: src/calc.py" in shown
            return await said(client, "finish", summary="It adds.")

    assert asyncio.run(work()) == (True, "verified: The patch passed in a fresh sandbox.")
    assert (project / "src/calc.py").read_text() == FIXED


def test_a_call_that_the_client_cancels_is_killed_and_the_run_goes_on(project, tmp_path):
    words = ["-m", "harness", "mcp", str(task_file(tmp_path, project))]
    server = StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ))

    async def work():
        async with Client(server) as client:
            slow = asyncio.create_task(said(client, "run_command", command="sleep 300"))
            await asyncio.to_thread(until, lambda: status()["state"] == "ACTING")
            slow.cancel()
            return await said(client, "run_command", command="echo next")

    assert asyncio.run(work()) == (True, "next")
    outputs = [acted.output for acted in events("last", Acted)]
    assert outputs == ["[interrupted, and was killed]", "next"]


def test_only_a_person_elsewhere_can_approve(project):
    async def work(server):
        async with Client(server) as client:
            ok, told = await said(client, "run_command", command="echo asked")
            assert not ok and f"jevbox approve {run.id}" in told
            for tool in ("approve", "list_files"):
                assert await said(client, tool) == (False, told)
            assert jevbox("approve", run.id).exit_code == 0
            assert await said(client, "run_command", command="echo asked") == (True, "asked")
            assert await said(client, "run_command", command="echo asked") == (False, told)

    with outside(project, permissions=ASKING) as run:
        server = Tools(Pool(run.log.store), run)
    asyncio.run(work(server))


def test_a_viewer_that_approves_hands_the_run_back_to_its_agent(project):
    async def work(server):
        async with Client(server) as client:
            await said(client, "run_command", command="echo asked")
            view.post(f"/runs/{run.id}/approve").raise_for_status()
            until(lambda: not view.state(run.id)["live"])
            return await said(client, "run_command", command="echo asked")

    with outside(project, permissions=ASKING, verify=None) as run:
        server = Tools(Pool(run.log.store), run)
    with serving(None) as view:
        assert asyncio.run(work(server)) == (True, "asked")


@pytest.mark.parametrize("how", ["hangs up", "terminates"])
def test_a_client_that_leaves_mid_command_leaves_a_patch_and_no_container(project, tmp_path, how):
    plugin = write(tmp_path, {"noisy.py": NOISY}) / "noisy.py"
    task = task_file(tmp_path, project)
    with launched("mcp", task, "--plugin", plugin, stdin=subprocess.PIPE) as server:

        def send(method, id=None, **params):
            message = {"jsonrpc": "2.0", "method": method, "params": params}
            print(json.dumps(message | ({"id": id} if id else {})), file=server.stdin, flush=True)

        me = {"name": "test", "version": "1"}
        send("initialize", 1, protocolVersion="2025-06-18", capabilities={}, clientInfo=me)
        assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "jevbox"
        send("notifications/initialized")
        send("tools/call", 2, name="edit_file", arguments=EDIT)
        assert not json.loads(server.stdout.readline())["result"]["isError"]
        send("tools/call", 3, name="run_command", arguments={"command": "sleep 300"})
        until(lambda: status()["state"] == "ACTING")
        server.stdin.close() if how == "hangs up" else server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
        assert all(json.loads(line)["jsonrpc"] for line in server.stdout)
        assert "loading\n" in server.stderr.read()
    left = status()
    assert (left["outcome"], left["changed_files"]) == ("cancelled", ["src/calc.py"])
    until(lambda: not containers(left["run_id"]))


def in_process(project, work, **keys):
    async def connect(server):
        async with Client(server) as client:
            await work(client)

    with outside(project, **keys) as run:
        server = Tools(Pool(run.log.store), run)
    asyncio.run(connect(server))


def test_a_second_task_starts_from_the_checkout_and_the_patch_that_waits(project):
    async def work(client):
        await said(client, "edit_file", **EDIT | {"path": f"{project}/src/calc.py"})
        first = status()["run_id"]
        assert f"`jevbox apply {first}`" in (await said(client, "finish"))[1]
        assert "has stopped" in (await said(client, "finish"))[1]
        write(project, {"mine": "since then\n"})
        (_, told), (_, read) = await asyncio.gather(
            said(client, "run_command", command=f"cat {project}/mine"),
            said(client, "read_file", path="src/calc.py"),
        )
        assert "came along: src/calc.py" in told and "since then" in told and "a + b" in read
        assert len(json.loads(jevbox("runs", "--json").stdout)["runs"]) == 2

        await said(client, "give_up")
        _, told = await said(client, "read_file", path="src/calc.py")
        assert "did NOT come along. Kept, not applied: src/calc.py" in told and "a - b" in told

    in_process(project, work, verify=None)


def test_a_long_call_reports_progress_and_a_spent_budget_is_not_renewed(project, monkeypatch):
    monkeypatch.setattr("harness.serve.mcp.PROGRESS_EVERY", 0.05)
    heard = []

    async def listen(progress, _, message):
        heard.append((progress, message))

    async def work(client):
        await client.call_tool("run_command", {"command": "sleep 0.5"}, progress_callback=listen)
        ok, told = await said(client, "list_files")
        assert not ok and "The budget of 1 turn is spent" in told

    in_process(project, work, verify=None, budget={"turns": 1})
    times, messages = zip(*heard, strict=True)
    assert list(times) == sorted(set(times)) and "run_command sleep 0.5" in messages


@pytest.mark.parametrize(
    ("command", "meant"),
    [
        ("cd '/my app' && ls /my\\ app/src", "cd '/workspace' && ls /workspace/src"),
        ('pytest --rootdir="/my app/tests"', 'pytest --rootdir="/workspace/tests"'),
        ("ls '/my apple' '/old/my app' '/my app.bak' '~/my app'", None),
    ],
)
def test_a_command_that_names_the_checkout_is_changed_and_the_agent_is_told(command, meant):
    args, remark = translated("run_command", {"command": command}, "/my app")
    assert (args, bool(remark)) == ({"command": meant or command}, bool(meant))


def test_a_files_text_keeps_the_hosts_paths():
    args, _ = translated("write_file", {"path": "/app/a", "content": "/app/a"}, "/app")
    assert args == {"path": "/workspace/a", "content": "/app/a"}


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_printed_settings_start_the_server_from_any_folder(project, tmp_path, monkeypatch, client):
    folder = tmp_path / 'it\'s "odd" \\ ##[é😀\x7f'
    write(folder, {"policy.yaml": "write: [only/here]", "noisy.py": NOISY})
    task_file(folder, project)
    monkeypatch.chdir(folder)
    flags = ["--policy", "policy.yaml", "--plugin", "noisy.py", "--no-apply", "--env", "LANG"]
    words = ["mcp", "task.yaml", *flags, "--print-config", client]
    printed = jevbox(*words, env={"LANG": "C", "DOCKER_CONTEXT": "default"}).stdout
    if client == "codex":
        settings = tomllib.loads(printed)["mcp_servers"]["jevbox"]
        assert settings["required"] and {"LANG", "DOCKER_CONTEXT"} <= set(settings["env_vars"])
    else:
        settings = json.loads(printed)["mcpServers"]["jevbox"]
    assert "--no-apply" in settings["args"]
    elsewhere = write(tmp_path / "client", {"harness/__init__.py": "raise SystemExit(9)"})
    env = settings["env"] | {"LANG": "C"}
    command, args = settings["command"], settings["args"]

    async def work():
        server = StdioServerParameters(command=command, args=args, env=env, cwd=elsewhere)
        async with Client(server) as connected:
            return connected.instructions

    assert "only/here" in asyncio.run(work())
    assert status()["workspace"] == str(project)


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["missing.yaml"],
        ["a.yaml", "--resume", "last"],
        ["--resume=last", "--print-config=codex"],
    ],
)
def test_a_mistake_is_told_before_any_protocol(words):
    refused = jevbox("mcp", *words)
    assert (refused.exit_code, refused.stdout) == (2, "")
