"""Failures that are reported to the client, after which the server carries on."""


class RequestError(ValueError):
    """The request is at fault, and has changed nothing."""


class UnsupportedError(RequestError):
    """The request is valid elsewhere, but not here."""


class ForbiddenError(RequestError):
    """The request would write where it may not, or reach outside the folder."""


class StoppedError(RequestError):
    """The request ran out of time, its client has gone, or the server is stopping."""
