"""Code that `search` sends into the sandbox. It keeps to Python 3.7 and the standard library."""
