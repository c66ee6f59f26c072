"""Telling Ctrl-C from a failure."""


def is_interruption(error: BaseException | None) -> bool:
    """Return whether Ctrl-C caused an error.

    Inside a Numba kernel or an extension's import, it arrives wrapped in another error.
    """
    while isinstance(error, Exception):
        error = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt)
