"""One turn's prompt. It is made from the run's state alone, so a resume cannot alter it."""
