"""Hooks that wrap a whole program, for tools that take no plugin. `start` is the entry point."""
