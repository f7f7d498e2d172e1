"""The task file, and the task that a run stores."""
