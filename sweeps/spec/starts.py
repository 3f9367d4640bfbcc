"""A spec's `start_from`: the configs that are tried first."""

from pathlib import Path
from typing import Any

from cla.io.files import is_regular_file
from sweeps.errors import UserError, create_unknown_name_error, reraise_as_user_error
from sweeps.evaluation.export_files import read_export
from sweeps.spec.checks import list_ends
from sweeps.spec.model import ModelSpec, Spec
from sweeps.usercode import get_attribute_name

_IS_EXPORT = "from an export"


def read_starts(entries: list[Any], model: str, base: Path) -> list[dict[str, Any]]:
    """Returns the entries with each export's path replaced by its configs' parameters."""
    starts: list[Any] = []
    for entry in entries:
        if not isinstance(entry, str | Path):
            starts.append(entry)
            continue
        with reraise_as_user_error():
            if not is_regular_file(path := base / Path(entry).expanduser()):
                raise UserError(f"start_from: there is no file {path}")
            configs = read_export(path)
        for config in configs:
            if get_attribute_name(config["model"]) != get_attribute_name(model):
                raise UserError(f"start_from: {entry} holds a {config['model']}, not a {model}")
            starts.append(config["params"] | {_IS_EXPORT: True})
    return starts


def resolve_starts(spec: Spec, model_spec: ModelSpec) -> list[dict[str, Any]]:
    """Returns each start's searched parameters, for a model whose search is resolved.

    A parameter that a start omits takes the model's default if the search contains that. The
    sampler proposes the rest.
    """
    dimensions = model_spec.dimensions
    if model_spec.start_from and (spec.get_sampler_name(model_spec) == "grid" or not dimensions):
        raise UserError("start_from needs a search that is no grid, which tries every cell anyway")
    parameters = spec.get_model_definition(model_spec.model).parameters
    defaults = {name: schema.get("default") for name, schema in parameters.items()}
    defaults = {
        name: value
        for name, value in (defaults | spec.get_fixed_params(model_spec)).items()
        if value is not None and value in dimensions.get(name, ())
    }
    lowest = {name: list_ends(dimension)[0] for name, dimension in dimensions.items()}
    starts = []
    for start in model_spec.start_from:
        for name in () if _IS_EXPORT in start else start.keys() - dimensions.keys():
            raise create_unknown_name_error("searched parameter under start_from", name, dimensions)
        explicit = {name: start[name] for name in dimensions if name in start}
        typed = spec.build_params(model_spec, lowest | defaults | explicit)
        for name in explicit:
            if typed[name] not in dimensions[name]:
                raise UserError(f"start_from has {name} {typed[name]!r}, which search.{name} lacks")
        starts.append(dict(sorted((defaults | {name: typed[name] for name in explicit}).items())))
    return starts
