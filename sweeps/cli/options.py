"""Arguments and options that several commands share."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DIR = Path("cla-runs")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The sweep.")]
Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="A file that `export` wrote.")]
SpecSource = Annotated[
    str,
    typer.Argument(
        metavar="SPEC",
        help="A YAML file, a data file, or a built-in: quickstart, update-methods, alpha, "
        "double-layer, benchmark, layers, adaptive, nab.",
    ),
]
Directory = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The directory of sweeps.")]
NewName = Annotated[str | None, typer.Option("--name", help="Replaces the spec's name.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Replaces a dotted key with a YAML value."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")
]


def format_command(*arguments: str, directory: Path = DEFAULT_DIR) -> str:
    """Returns a `cla-sweep` command for the user to paste."""
    directory_option = [] if directory == DEFAULT_DIR else ["--dir", str(directory)]
    return shlex.join(["cla-sweep", *arguments, *directory_option])
