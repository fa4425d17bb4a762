"""Options that commands share, and one flag for each field of a settings class."""

import functools
import inspect
import os
from collections.abc import Callable, Container
from typing import Annotated, Any, Literal

import typer
from pydantic import BaseModel

from morelli.models.recipes import Recipe

Command = Callable[..., None]

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Store = Annotated[
    str | None, typer.Option(help="A folder or s3:// URI. By default MORELLI_STORE, or a folder of this user's.")
]
Collection = Annotated[str | None, typer.Option(help="May be left out when the store has only one.")]
Name = Annotated[str, typer.Option(help="The collection's name.")]
Source = Annotated[str, typer.Argument(help="A folder, a zip or a catalog, on disk or s3://.")]
Model = Annotated[str, typer.Argument(help="MODEL@VERSION, or MODEL for its newest version.")]
ModelName = Annotated[str, typer.Argument(help="context, mtl, kgm, baseline, media or retrieval.")]
Attribute = Annotated[str | None, typer.Option(help="The one attribute of kgm, baseline or the paper's retrieval.")]
ServedModel = Annotated[str | None, typer.Argument(help="MODEL@VERSION. By default, what is served.")]
RecipeName = Annotated[str, typer.Option("--recipe", help="default, finetune, paper or tiny.")]
Config = Annotated[str | None, typer.Option(help="A YAML file of recipe settings.")]
Workers = Annotated[int | None, typer.Option(min=1, help="DDP workers. By default one a GPU, or one on CPUs.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="auto takes GPUs where there are any.")]
Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a key, or --public.")]
Public = Annotated[bool, typer.Option("--public", help="Let anyone who can reach the server read it, with no key.")]
Port = Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on.")]


def _be_verbose(verbose: bool) -> None:
    if verbose:
        os.environ["MORELLI_VERBOSE"] = "1"


Verbose = Annotated[bool, typer.Option("--verbose", help="Show Ray's own output.", callback=_be_verbose)]


def flags_of(settings: type[BaseModel], panel: str, without: Container[str] = ()) -> Callable[[Command], Command]:
    """Add a flag for each field. The command gets those that were given, as text, in its `**options`."""

    def flag(name: str, annotation: Any, description: str | None) -> inspect.Parameter:
        kind = list[str] if annotation == tuple[str, ...] else annotation if annotation in (bool, int, float) else str
        option = typer.Option(help=description, rich_help_panel=panel, show_default=False)
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
        )

    fields = {name: field for name, field in settings.model_fields.items() if name not in without}

    def add(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            unset = [name for name in fields if arguments[name] is None]
            command(**{name: value for name, value in arguments.items() if name not in unset})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        flags = [flag(name, field.annotation, field.description) for name, field in fields.items()]
        setattr(with_flags, "__signature__", inspect.Signature([*own, *flags]))  # noqa: B010 - functions do not declare it
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *flags]}
        return with_flags

    return add


recipe_flags = flags_of(Recipe, "Recipe settings")


def show(result: object, as_json: bool) -> None:
    from morelli.cli import output

    output.show(result, as_json)
