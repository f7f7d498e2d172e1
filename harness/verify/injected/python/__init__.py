"""The hooks for Python's test runners, injected as a package with a random name.

They run beside tests that mock `os`, `time`, `signal` or `open`, and beside libraries that find
such functions among a module's globals. So what they need then is kept on a class or an object.
"""
