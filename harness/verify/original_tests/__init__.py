"""Undoing a patch's changes to the tests, so that the baseline's own tests judge it."""
