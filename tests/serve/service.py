"""The real server, on a thread of the test's process."""

import threading
from contextlib import contextmanager

import httpx

from harness.eventlog import open_store
from harness.serve.client_limits import ClientLimits
from harness.serve.pool import Pool
from harness.serve.server import Server
from harness.task.loading import Flags
from tests.rig import spec

TOKEN = "a-token-for-the-tests"
EDIT = {"path": "src/calc.py", "old": "a - b", "new": "a + b"}
ASKING = {"shell": {"allowed_prefixes": ["*"], "ask": ["echo asked"]}}


class Client(httpx.Client):
    def create(self, workspace, **keys):
        return self.post("/runs", json=spec(workspace, **keys)).raise_for_status().json()["run_id"]

    def act(self, run, tool, id=None, **args):
        body = {"tool": tool, "args": args, "id": id}
        return self.post(f"/runs/{run}/execute", json=body).raise_for_status().json()

    def state(self, run):
        return self.get(f"/runs/{run}/state").raise_for_status().json()


def client(url, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"}
    limits = httpx.Limits(max_connections=None)
    return Client(base_url=url, headers=headers, timeout=200, limits=limits, trust_env=False)


@contextmanager
def serving(root, flags=None, **pool):
    """Without a root, it is `jevbox view`."""
    limits = ClientLimits([root], flags or Flags()) if root else None
    server = Server(Pool(open_store(), **pool), TOKEN, limits)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        with client(server.url) as connected:
            connected.store = server.pool.store
            yield connected
    finally:
        server.stop()
        thread.join()
