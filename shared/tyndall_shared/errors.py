"""The one kind of error that a user is meant to read."""


class TyndallError(Exception):
    """A problem that the user can put right. Its message is one line and names the cause."""
