"""Sandboxes with services. No engine has an image of these tags, so Debian's builds are used."""

from sandbox import Sandbox
from sandbox.environment import Environment
from sandbox.environment.services import Service

REDIS = Service("redis", "redis:jevbox-absent", 6380, host="cache")
POSTGRES = Service("postgres", "postgres:jevbox-absent", 5433)

_ASK = """
import socket, sys
with socket.create_connection((sys.argv[1], 6380)) as server:
    server.sendall(sys.argv[2].encode() + b"\\r\\nQUIT\\r\\n")
    print(server.makefile().read().split()[-2])
"""


def sandbox(folder, *services, image=None, **options):
    return Sandbox(folder, environment=Environment(image, services=services), **options)


def redis(box, command, host="localhost"):
    """The last word of Redis's answer."""
    result = box.run_trusted(["python3", "-c", _ASK, host, command])
    assert result.exit_code == 0, result.stderr
    return result.stdout.strip()
