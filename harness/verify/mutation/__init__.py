"""Changing the value that a test expects, for the probe that checks that the test can fail."""
