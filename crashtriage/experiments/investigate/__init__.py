"""Find a failure's cause by running the command again, with one change at a time."""
