"""The errors that users see as a message, without a traceback."""


class PerceptionError(Exception):
    """Something the user can put right. The message names the cause."""


class InputError(PerceptionError):
    """A camera or TF message that cannot be used. Later ones may be fine."""
