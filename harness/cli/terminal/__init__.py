"""The process's own terminal: lent to a program in the sandbox, and used for a run's questions."""
