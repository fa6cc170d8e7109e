"""Every failure that zarrtrail reports on purpose."""


class ZarrtrailError(Exception):
    """A failure whose message says what is wrong and where."""


class InputError(ZarrtrailError):
    """An argument or setting is wrong. Exit status 2."""


class DataError(ZarrtrailError, ValueError):
    """A store or sidecar cannot be read as it is. Exit status 2."""


class UnsupportedError(DataError):
    """A store may be intact, but its pixels have no identity that we can state."""


class RefusedError(ZarrtrailError):
    """A check failed, or an action would be unsafe. Exit status 1."""


class RequestError(RefusedError):
    """A request to a server has failed. That never means that a file is absent."""


class NotAskedError(RefusedError):
    """An address is not contacted, because the user has not given it."""


def describe(error: BaseException) -> str:
    """One line for a user, naming the file if the system did."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, ZarrtrailError):
        return str(error)
    return f"{type(error).__name__}: {error}"
