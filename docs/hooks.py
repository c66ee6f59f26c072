"""Fills the reference of commands from their own help, so that it cannot go stale."""

from collections.abc import Iterator

import typer

from visctx.cli.app import app


def _sections(command, name: str, parent=None) -> Iterator[str]:
    context = command.context_class(command, info_name=name, parent=parent, terminal_width=100)
    if not hasattr(command, "commands"):
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
    for own_name, own in getattr(command, "commands", {}).items():
        yield from _sections(own, own_name, context)


def on_page_markdown(markdown: str, **_) -> str:
    if "<!-- commands -->" not in markdown:
        return markdown
    sections = _sections(typer.main.get_command(app), "visctx")
    return markdown.replace("<!-- commands -->", "\n\n".join(sections))
