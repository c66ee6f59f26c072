"""What ``visctx evaluate --by`` prints."""

from typing import Any

from visctx.cli.output import print_table, say
from visctx.metrics.breakdown import breakdown_in_words, value_name

_MOST_LINES = 30
_FIGURES = ("rows", "classes", "accuracy", "low", "high")


def print_breakdown(summary: dict[str, Any]) -> None:
    """Print the lowest values of an evaluation's summary, and name the worst."""
    column, values = summary["by"]["column"], summary["by"]["values"]
    rows = [[value_name(own["value"]), *map(own.get, _FIGURES)] for own in values[:_MOST_LINES]]
    say()
    print_table([column, *_FIGURES], rows)
    if len(values) > len(rows):
        say(f"These are the lowest {len(rows)} of {len(values):,}; --json and --out give all.")
    say(breakdown_in_words(summary))
    say()
