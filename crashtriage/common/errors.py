"""The one error that reaches users."""


class UserError(Exception):
    """Bad input or a missing tool. The message names the cause and the next thing to do."""
