"""A loop of your own over `jevbox serve`: python http_loop.py URL TASK.yaml, with JEV_TOKEN set."""

import os
import sys
from pathlib import Path
from typing import Any

import httpx
import yaml

if len(sys.argv) != 3 or "JEV_TOKEN" not in os.environ:
    sys.exit(__doc__)
url, task_file = sys.argv[1:]
headers = {"Authorization": f"Bearer {os.environ['JEV_TOKEN']}"}
server = httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False)


def post(path: str, body: object = None) -> Any:
    answer = server.post(path, json=body)
    if answer.is_error:
        sys.exit(answer.text)
    return answer.json()


run = post("/runs", yaml.safe_load(Path(task_file).read_bytes()))["run_id"]
for _ in range(50):
    action = post(f"/runs/{run}/decide")  # or {"tool": ..., "args": ...} from a model of your own
    result = post(f"/runs/{run}/execute", action)
    print(action["tool"], "->", result["status"])
    if result["outcome"]:
        break
print(server.get(f"/runs/{run}/diff").text)
sys.exit(0 if result["outcome"] == "verified" else f"Run {run} stopped: {result['output']!r}")
