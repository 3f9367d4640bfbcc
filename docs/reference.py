"""Rewrites the generated tables of the docs from the code: `python -m docs.reference`."""

import json
import re
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

from sweeps.cli import app
from sweeps.data import DataFile, SyntheticDatasetSpec
from sweeps.models import MODELS
from sweeps.spec import Confirm, ModelSpec, Range, Spec
from sweeps.tasks.function import FunctionSpec
from sweeps.tasks.series.spec import SeriesSpec

DOCS = Path(__file__).parent
_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_COMMON_OPTIONS = ("--dir", "--output", "--json")
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def update_page(page: str) -> str:
    """Returns a page with each generated block as the code now gives it."""
    return _BLOCK.sub(lambda match: f"{match[1]}{_render_block(match[2])}\n{match[3]}", page)


def _render_block(name: str) -> str:
    if name == "commands":
        return _render_commands()
    if name == "models":
        return _render_models()
    models = (
        Spec,
        SeriesSpec,
        FunctionSpec,
        Range,
        ModelSpec,
        Confirm,
        SyntheticDatasetSpec,
        DataFile,
    )
    return _render_keys(next(model for model in models if model.__name__ == name))


def _render_keys(model: type[BaseModel]) -> str:
    rows = []
    for name, field in model.model_fields.items():
        if not field.description or (
            model in (SeriesSpec, FunctionSpec) and name in Spec.model_fields
        ):
            continue
        is_plain = isinstance(field.default, str | int | float) and field.default != ""
        default = (
            _format_code(field.default) if is_plain else "required" if field.is_required() else ""
        )
        rows.append([f"`{name}`", default, field.description or ""])
    return _format_table(["Key", "Default", "Meaning"], rows)


def _render_models() -> str:
    header = ["Parameter", "Default", "Legal", "Range to search", "Meaning"]
    rows = {model: _list_parameter_rows(model) for model in MODELS}
    sections = [
        f"## `{m}`\n\n{_format_table(header, model_rows)}"
        for m, model_rows in rows.items()
        if len(model_rows) > 1
    ]
    simple = [
        [f"`{model}`", *model_rows[0]] for model, model_rows in rows.items() if len(model_rows) == 1
    ]
    return "\n\n".join([*sections, f"## Baselines\n\n{_format_table(['Model', *header], simple)}"])


def _list_parameter_rows(model: str) -> list[list[str]]:
    rows = []
    for name, schema in MODELS[model].params.model_json_schema()["properties"].items():
        if name == "horizon" or (name == "shares" and not MODELS[model].has_fields):
            continue
        bounds = schema.get("anyOf", [schema])[0]
        legal = [f"{sign} {bounds[key]:g}" for key, sign in _BOUNDS.items() if key in bounds]
        rows.append(
            [
                f"`{name}`" + " ★" * (name in MODELS[model].default_search),
                _format_code(schema["default"]) + " (paper)" * (schema.get("origin") == "paper"),
                ", ".join(legal or map(_format_code, schema.get("enum", []))),
                _format_code(schema["search"]) if "search" in schema else "",
                schema["description"],
            ]
        )
    return rows


def _render_commands() -> str:
    rows = []
    for name, command in typer.main.get_command(app).commands.items():  # type: ignore[attr-defined]
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        usage = " ".join([name, *(p.metavar or p.name.upper() for p in arguments)])
        options = [
            f"`{p.opts[0]}`: {p.help}"
            for p in command.params
            if p not in arguments and not p.hidden and p.opts[0] not in _COMMON_OPTIONS
        ]
        if not command.hidden:
            rows.append([f"`{usage}`", " ".join(command.help.split()), " ".join(options)])
    return _format_table(["Command", "Does", "Options"], rows)


def _format_code(value: Any) -> str:
    return f"`{json.dumps(value).replace(chr(34), '')}`"


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in lines
    )


if __name__ == "__main__":
    for path in DOCS.glob("*.md"):
        path.write_text(update_page(path.read_text(encoding="utf-8")), encoding="utf-8")
