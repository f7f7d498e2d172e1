"""A reverse proxy that lets a sandbox use a credential which stays on the host.

`server` reads the sandbox's requests, `routes` judges them, and `upstream` sends them on with the
credential. `endpoints` puts these together for a policy's `network.endpoints`.
"""

from sandbox.gateway.endpoints import policy_endpoints

__all__ = ["policy_endpoints"]
