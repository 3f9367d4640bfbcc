"""Parses a spec's keys, as users write them, into a validated `Spec`."""

import collections
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cla.params.base import Scalar, match_case
from cla.validation_errors import format_validation_error
from sweeps.errors import UserError, create_unknown_name_error
from sweeps.evaluation.model import ModelDefinition
from sweeps.spec.checks import validate_parameters
from sweeps.spec.dimensions import Conditions, Dimension, Range
from sweeps.spec.model import MODEL_KEYS, SAMPLERS, Confirm, ModelSpec, Spec
from sweeps.spec.scalars import BOOLEAN_WORDS, BooleanWord
from sweeps.spec.starts import read_starts
from sweeps.spec.yaml_text import MAX_VALUES
from sweeps.tasks import infer_task
from sweeps.tasks.base import Capture, Task
from sweeps.usercode import Code, capture_code, get_attribute_name, is_user_code_name

WINNER = "winner"
_MINIMAL_CONFIRMATION = Confirm(finalists=1, selection_seeds=1, seeds=1, alpha_levels=0)


class NameResolver:
    """Looks up built-in names, and captures user code where a key names that.

    Attributes:
        base: The directory that the spec's paths start from.
        default_model: The model of a rival that names none.
    """

    def __init__(self, task: Task, base: Path) -> None:
        self.task, self.base = task, base
        self.default_model = ""
        self.code: dict[str, Code] = {}

    def resolve_name(
        self, key: str, reference: Any, known: Collection[str], capture: Capture
    ) -> str:
        """Returns the name of `reference`, which is in `known` or is user code for `capture`."""
        if not is_user_code_name(reference):
            if not isinstance(reference, str):
                raise UserError(f"{key} is {reference!r} but must be a name, a class or a function")
            if not known:
                raise UserError(
                    f"{key} is {reference!r} but must be `file.py:name` or `module:name`"
                )
            if (name := match_case(reference, known)) not in known:
                raise create_unknown_name_error(key, name, known)
            return name
        name, code = capture(reference, self.base)
        if code.pickled and self.code.get(name, code).digest != code.digest:
            name = f"{name}_{code.digest[:6]}"  # Lambdas, closures and partials share their names.
        if self.code.setdefault(name, code).digest != code.digest:
            raise UserError(f"two different things are called {name}; rename one")
        return name

    def resolve_model(self, reference: Any, key: str = "model", extra: Iterable[str] = ()) -> str:
        """Returns the name of a model of the task, or one of the `extra` names."""
        known = [*self.task.models, *extra]
        return self.resolve_name(key, reference, known, self.task.captures["model"])


def parse_spec(raw: Mapping[str, Any], base: Path) -> Spec:
    """Returns the spec with its shorthands expanded and its parameters validated.

    Args:
        raw: The spec's keys.
        base: The directory to which its paths are relative.
    """
    task = infer_task(raw)
    resolver = NameResolver(task, base)
    for key in raw.keys() - task.spec_class.model_fields.keys():
        if any(key in model.parameters for model in task.models.values()):
            raise UserError(f"{key!r} is a parameter: use fixed.{key} or search.{key}")
    keys = task.parse_keys(_select_known_keys(task.spec_class, raw, ""), resolver)
    keys = _parse_model_keys(keys | {"task": task.name}, "", resolver)
    if "sampler" in keys:
        keys["sampler"] = resolver.resolve_name("sampler", keys["sampler"], SAMPLERS, capture_code)
    if "compare" in keys:
        keys["compare"] = [_parse_rival(entry, resolver) for entry in as_list(keys["compare"])]
    if (confirm := keys.pop("confirm", True)) is False:
        keys["confirm"] = _MINIMAL_CONFIRMATION
    elif confirm is not True:
        keys["confirm"] = _validate_part(Confirm, confirm, "confirm.")
    spec = _build_model(task.spec_class, keys | {"code": resolver.code}, "")
    task.validate_spec(spec)
    sizes = spec.model_definition.sizes
    for name in spec.limits.keys() - set(sizes):
        kind = f"size of {get_attribute_name(spec.model)} under limits"
        raise create_unknown_name_error(kind, name, sizes)
    validate_unique_names("model", [WINNER, *(rival.name for rival in spec.compare)])
    validate_unique_names("search", [search.name for search in spec.searches])
    for rival in spec.compare:
        if rival.from_winner and (rival.model != spec.model or rival.search or rival.preset):
            raise UserError(
                f"compare: {rival.name!r} starts from the winner, so it must be a {spec.model} "
                "model with no search or preset"
            )
    main = validate_parameters(spec, spec.main)
    typed = {key: getattr(main, key) for key in MODEL_KEYS}
    typed["compare"] = [validate_parameters(spec, rival) for rival in spec.compare]
    return spec.model_copy(update={key: typed[key] for key in typed if key in keys})


def parse_search(search: Mapping[str, Any], prefix: str = "search") -> dict[str, Dimension]:
    """Returns the ranges and lists of a `search` key that has no conditions."""
    return {name: _parse_dimension(values, f"{prefix}.{name}") for name, values in search.items()}


def _parse_dimension(values: Any, key: str) -> Dimension:
    if isinstance(values, Mapping | Range):
        return _validate_part(Range, dict(values), f"{key}.")
    if not (isinstance(values, list | tuple | range) and values):
        raise UserError(
            f"{key} is {values!r} but must be a list of values or {{low: ..., high: ...}}; one "
            "value belongs under `fixed`"
        )
    if values[MAX_VALUES:]:
        raise UserError(f"{key} has over {MAX_VALUES:,} values; give a range")
    # NumPy's scalars become Python's.
    choices: list[Any] = list(values)
    choices = [x.item() if getattr(x, "shape", None) == () else x for x in choices]
    for choice in choices:
        if not isinstance(choice, Scalar):
            raise UserError(f"{key} has {choice!r} but must hold numbers, booleans, text or null")
    _validate_distinct_choices(choices, key)
    return choices


def _split_conditions(search: dict[str, Any], prefix: str) -> Conditions:
    """Removes `when` from the entries of `search`, and unwraps `values`. Returns the conditions."""
    conditions: Conditions = {}
    for name, entry in search.items():
        if not isinstance(entry, Mapping):
            continue
        key, rest = f"{prefix}.{name}", dict(entry)
        if (parents := rest.pop("when", None)) is not None:
            if not (isinstance(parents, Mapping) and parents):
                raise UserError(f"{key}.when is {parents!r} but must be like {{kernel: rbf}}")
            conditions[name] = {
                str(parent): _parse_dimension(
                    values if isinstance(values, Mapping | range) else as_list(values),
                    f"{key}.when.{parent}",
                )
                for parent, values in parents.items()
            }
        if "values" in rest and len(rest) > 1:
            raise UserError(f"{key} has `values`, so its only other key can be `when`")
        search[name] = rest.get("values", rest)
    return conditions


def _validate_distinct_choices(choices: Iterable[Any], key: str) -> None:
    """Rejects choices such as 1 and True, between which a sampler cannot distinguish."""
    seen: dict[Any, Any] = {}
    for choice in choices:
        if isinstance(choice, int | float):
            earlier = seen.setdefault(choice, choice)
            if type(earlier) is not type(choice):
                raise UserError(
                    f"{key} has {earlier!r} and {choice!r}, which compare equal and cannot be "
                    "separate choices; remove one of the two"
                )


def get_named_rival(task: Task, name: str) -> ModelSpec:
    """Returns a rival that is known by name. Its preset is set later, with all the others'."""
    keys = task.named_rivals.get(name, {"model": name})
    return ModelSpec(name=name, **{key: keys[key] for key in keys.keys() - {"preset"}})


def _parse_rival(entry: Any, resolver: NameResolver) -> ModelSpec:
    task = resolver.task
    if isinstance(entry, str) or callable(entry):
        name = resolver.resolve_model(entry, "model to compare", task.named_rivals)
        if name in task.named_rivals:
            return get_named_rival(task, name)
        # An untuned rival would make the winner look better than it is.
        is_tuned = task.get_model(name, resolver.code).is_tuned_as_rival
        keys: dict[str, Any] = {"model": name, "search": "default" if is_tuned else {}}
    else:
        keys = _select_known_keys(ModelSpec, entry, "compare.")
        reference = keys.get("model")
        keys["model"] = (
            resolver.default_model if reference is None else resolver.resolve_model(reference)
        )
    keys = _parse_model_keys(keys, "compare.", resolver)
    return _build_model(ModelSpec, {"name": get_attribute_name(keys["model"]), **keys}, "compare.")


def _parse_model_keys(keys: dict[str, Any], prefix: str, resolver: NameResolver) -> dict[str, Any]:
    """Parses the keys that a spec and a rival share."""
    model = resolver.task.get_model(keys["model"], resolver.code)
    if "preset" in keys:
        keys["preset"] = match_case(str(keys["preset"]), model.presets)
        if keys["preset"] not in model.presets:
            kind = f"{keys['model']} preset"
            raise create_unknown_name_error(kind, keys["preset"], model.presets)
    if "fixed" in keys:
        keys["fixed"] = _flatten_tables(keys["fixed"], f"{prefix}fixed", resolver.task)
    if "start_from" in keys:
        keys["start_from"] = read_starts(as_list(keys["start_from"]), keys["model"], resolver.base)
    if keys.get("search", "default") != "default":
        search = _flatten_tables(keys["search"], f"{prefix}search", resolver.task)
        keys["conditions"] = _split_conditions(search, f"{prefix}search")
        keys["search"] = parse_search(search, f"{prefix}search")
    for key in keys.keys() & {"fixed", "search", "conditions", "start_from"}:
        keys[key] = _convert_boolean_words(keys[key], model)
    return keys


def _convert_boolean_words(value: Any, model: ModelDefinition, name: str = "") -> Any:
    """Converts each unquoted `yes`, `no`, `on` or `off` to the type of the parameter `name`.

    Raises:
        UserError: The parameter is a user's keyword of unknown type, for which `"no"` would be
            true as a boolean and `False` wrong as text.
    """
    if isinstance(value, list):
        return [_convert_boolean_words(item, model, name) for item in value]
    if isinstance(value, dict):
        return {key: _convert_boolean_words(item, model, key) for key, item in value.items()}
    if not isinstance(value, BooleanWord):
        return value
    text, boolean = str(value), BOOLEAN_WORDS[value.lower()]
    schema = model.get_schema(name)
    if schema is None or schema.get("type") == "string":
        return text
    if "type" in schema or isinstance(schema.get("default"), bool):
        return boolean
    if "anyOf" in schema or isinstance(schema.get("default"), str):
        return text
    raise UserError(
        f"{name} is {text}, which could be a boolean or text, and the keyword's type is unknown. "
        f"Write {str(boolean).lower()} or {text!r} in quotes, or annotate it as bool or str"
    )


def _flatten_tables(params: Any, key: str, task: Task) -> dict[str, Any]:
    """Rewrites `shares: {value: 1}` as `shares.value: 1`."""
    if not isinstance(params, Mapping):
        raise UserError(f"{key} is {params!r} but must map parameter names to values")
    flat: dict[str, Any] = {}
    for name, value in params.items():
        if name in task.table_parameters and isinstance(value, Mapping):
            flat |= {f"{name}.{field}": item for field, item in value.items()}
        else:
            flat[str(name)] = value
    return flat


def _select_known_keys(model: type[BaseModel], raw: Any, prefix: str) -> dict[str, Any]:
    """Returns the keys that have a value, or raises a UserError for one that `model` lacks."""
    known = [name for name, field in model.model_fields.items() if field.description]
    parent = prefix.rstrip(".")
    if not isinstance(raw, Mapping):
        raise UserError(f"{parent} is {raw!r} but must be a mapping of {', '.join(known)}")
    for key in raw:
        if key not in known:
            raise create_unknown_name_error(f"key under {parent}" if parent else "key", key, known)
    return {key: value for key, value in raw.items() if value is not None}


def _validate_part[Model: BaseModel](model: type[Model], raw: Any, prefix: str) -> Model:
    return _build_model(model, _select_known_keys(model, raw, prefix), prefix)


def _build_model[Model: BaseModel](model: type[Model], keys: dict[str, Any], prefix: str) -> Model:
    try:
        return model.model_validate(keys)
    except ValidationError as error:
        raise UserError(format_validation_error(error, prefix)) from None


def as_list(entries: Any) -> list[Any]:
    """Returns a list or tuple as a list, and wraps any other value in one."""
    return list(entries) if isinstance(entries, list | tuple) else [entries]


def validate_unique_names(kind: str, names: Iterable[str]) -> None:
    """Raises a UserError if a name occurs twice."""
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise UserError(f"more than one {kind} is called {name!r}; give each its own `name`")
