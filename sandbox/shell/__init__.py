"""Parsing shell text, and working out its effects. No I/O, and nothing is ever run."""
