"""Cheating and honest patches for small red projects, and what verification makes of them."""
