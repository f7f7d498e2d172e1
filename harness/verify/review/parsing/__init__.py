"""Parsing source files of every language into terms, the one syntax tree that the rules read."""
