"""The gateway through which an agent in the sandbox calls its model, with the key kept outside.

`accounts` reads the host's credential, `screening` judges a request's body, `meter` counts a
reply's tokens, and `prices` gives their cost. Importing this package does not import litellm.
"""

from harness.gateway.gateway import ModelGateway
from harness.gateway.ledger import Metered

__all__ = ["Metered", "ModelGateway"]
