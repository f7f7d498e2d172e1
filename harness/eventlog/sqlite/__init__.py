"""The event store on one machine: a SQLite database, and lock files beside it."""
