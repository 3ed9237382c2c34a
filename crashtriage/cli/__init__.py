"""The commands: thin, and importing their work lazily so that start-up stays fast."""
