"""Agent profiles: how to install, configure and start an agent inside the sandbox."""

from harness.profiles.loading import load_profile
from harness.profiles.schema import PORTS, Profile

__all__ = ["PORTS", "Profile", "load_profile"]
