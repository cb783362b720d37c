"""The exceptions that users are meant to read."""


class UserError(Exception):
    """A wrong call, unreadable input, unusable model or full disk. The message names the cause and the fix."""


class VictimDown(UserError):
    """The victim worked and now fails on every sentence. A fresh process may mend it."""
