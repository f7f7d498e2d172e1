"""Fills the hooks' folder from the JSON on standard input: one command, however many files."""

import json
import os
import sys

folder, files, shims = json.load(sys.stdin)
path = os.environ.get("PATH", "").split(":")
for name, text in shims.items():
    # Projects ask whether a program is there, so a shim must not stand in for a missing one.
    if any(os.access(f"{entry}/{name}", os.X_OK) for entry in path):
        files[f"bin/{name}"] = text.replace("#!python", f"#!{sys.executable}", 1)
os.makedirs(f"{folder}/reports")
for name, text in files.items():
    os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
    with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT, 0o755), "wb") as file:
        file.write(text.encode())
