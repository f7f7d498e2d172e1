"""The guest: the program that is PID 1 of every sandbox, and runs commands for the host.

This package is copied into the sandbox and runs on the image's own python3. So it keeps to
Python 3.7, to relative imports, and to the few standard modules that load in no time: not
`typing`, `json`, `pathlib`, `signal` or `subprocess`, each of which would double its start.
"""
