"""All commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import typer

from morelli.cli import answering, building, keeping, studying

app = typer.Typer(
    help="Turn an art collection into classifiers for its attributes and media, and a search engine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (building, answering, studying, keeping):
    app.add_typer(group.app)
