"""The one exception that users are meant to read."""


class UserError(Exception):
    """A wrong call, unreadable input, unusable model or full disk. The message names the cause and the fix."""
