"""Opening a run, taking it through its states, and controlling it."""
