"""One run of a test command in a sandbox: rebuild, inject the hooks, run, and build the report."""
