"""``visctx cache``."""

import typer

from visctx.cli.options import Json
from visctx.cli.output import print_json, print_result, print_table, say

app = typer.Typer(no_args_is_help=True, help="Show or free the cache of finished work.")


@app.command()
def info(as_json: Json = False) -> None:
    """Show where the cache is and how much it holds. VISCTX_CACHE moves it."""
    from visctx.extraction.cache import Cache

    usage = Cache().usage()
    if as_json:
        print_json(usage)
        return
    say(f"{usage['folder']}: {usage['bytes'] / 1e6:,.1f} MB")
    rows = [[name, own["files"], own["bytes"] / 1e6] for name, own in usage["sections"].items()]
    print_table(["section", "files", "MB"], rows)


@app.command()
def clear(as_json: Json = False) -> None:
    """Delete what visctx has cached. It is computed again when it is needed."""
    from visctx.extraction.cache import Cache

    cache = Cache()
    usage = cache.usage()
    cache.clear()
    print_result(usage, f"Freed {usage['bytes'] / 1e6:,.1f} MB in {cache.folder}", as_json=as_json)
