"""The event log, and the state that is a pure fold over it."""
