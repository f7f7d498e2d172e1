"""Who chooses a run's next action: a model, an outside agent, a command or a patch."""
