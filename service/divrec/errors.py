import errno

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


class DivrecError(Exception):
    """A problem that the user can fix. The message is one line and names the cause."""


class UnavailableError(DivrecError):
    """The database or the store does not answer. The same call may succeed later."""
