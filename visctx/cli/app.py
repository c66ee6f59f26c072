"""The `visctx` command and its one error handler."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

from visctx import __version__, progress
from visctx.cli import audit, bound, cache, dataset, experiment, extract, model, predict, rescore
from visctx.cli.output import printable
from visctx.errors import InputError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(experiment.demo_app)
app.add_typer(dataset.app, name="dataset")
app.add_typer(audit.app)
app.add_typer(extract.app)
app.add_typer(model.app)
app.add_typer(predict.app)
app.add_typer(experiment.app, name="experiment")
app.add_typer(bound.app)
app.add_typer(rescore.app, name="rescore")
app.add_typer(cache.app, name="cache")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"visctx {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Measure how much visual context helps recognition, and collect the gain."""


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        kind = "warning" if record.levelno >= logging.WARNING else "note"
        print(f"{kind}: {printable(record.getMessage())}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input and failed reads or writes end in one message and status 1."""
    # Importing makes many long-lived objects. Searching them for garbage, again and again and
    # once more at exit, would take a quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logger, notices = logging.getLogger("visctx"), _Notices()
    logger.addHandler(notices)
    logger.setLevel(logging.INFO)
    progress.show()
    try:
        app(arguments, prog_name="visctx")
    except InputError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except MemoryError:
        from visctx.backend.memory import in_words, tightest_limit

        limit = tightest_limit()
        _fail(
            f"out of memory, with {limit.name} of {in_words(limit.total)}. Allow more memory, "
            "close other programs, or use a smaller input."
        )
    except Exception as error:
        from visctx.backend.interruption import is_interruption

        if not is_interruption(error):
            raise
        sys.exit(130)
    finally:
        progress.show(False)
        logger.removeHandler(notices)


def _fail(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(1)
