import errno

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class DivrecError(Exception):
    """A problem that the user can fix. The message is one line and names the cause."""


class UnavailableError(DivrecError):
    """The database or the store does not answer. The same call may succeed later."""


class NotFoundError(DivrecError):
    """The item or the experiment that a request is about does not exist."""


class ConflictError(DivrecError):
    """What exists under that name cannot be changed."""
