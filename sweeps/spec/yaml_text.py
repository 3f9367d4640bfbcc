"""Reads and writes YAML 1.2, within size limits that keep a refusal quick."""

import io
import re
import warnings
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.tag import Tag

from sweeps.errors import UserError
from sweeps.spec.scalars import BOOLEAN_WORDS, BooleanWord, Scalar, convert_scalars

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 50_000
_TOO_DEEP = f"{MAX_DEPTH} levels of nesting"
_TAG_PREFIX = "tag:yaml.org,2002:"
_BOOLEAN_WORD_TAG = "!boolean_word"
_SIMPLE_STRING = re.compile(r"[\w/][\w/.-]*")
# A float in YAML 1.2, such as .5e3, that ruamel.yaml's pattern omits.
_UNSIGNED_EXPONENT = re.compile(r"[-+]?\.[0-9]+[eE][0-9]+")


class _Resolver(VersionedResolver):
    """Assigns tags to unquoted scalars. On output, a string that would get one is quoted."""

    @property
    def processing_version(self) -> tuple[int, int]:
        """The YAML version, which a `%YAML 1.1` directive does not change."""
        return 1, 2

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and implicit[0]:
            if value.lower() in BOOLEAN_WORDS:
                return Tag(suffix=_BOOLEAN_WORD_TAG)
            if _UNSIGNED_EXPONENT.fullmatch(value):
                return Tag(suffix=f"{_TAG_PREFIX}float")
        return super().resolve(kind, value, implicit)


class _Constructor(SafeConstructor):
    """Builds lists and dicts in which each scalar that is not a string keeps its source text."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """Refuses a repeated key, which ruamel.yaml accepts in a mapping with a merge key."""
        seen = set()
        merged = getattr(node, "merge", None) or []
        for key, _ in node.value[len(merged) :] if isinstance(node, MappingNode) else []:
            if not isinstance(key, ScalarNode):
                raise ConstructorError(None, None, "a key must be a scalar", key.start_mark)
            if key.value in seen:
                raise ConstructorError(None, None, f"{key.value!r} is given twice", key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_typed_scalar(self, node: ScalarNode) -> Scalar:
        """Returns a null, boolean, number or timestamp with its source text."""
        try:
            return Scalar(node.value, SafeConstructor.yaml_constructors[node.tag](self, node))
        except ValueError:
            if node.tag != f"{_TAG_PREFIX}timestamp":
                raise
            return Scalar(node.value, node.value)  # The key's validator refuses 2024-02-30.

    def construct_boolean_word(self, node: ScalarNode) -> Scalar:
        """Returns an unquoted `yes`, `no`, `on` or `off`."""
        return Scalar(node.value, BooleanWord(node.value))


for _name in ("null", "bool", "int", "float", "timestamp"):
    _Constructor.add_constructor(_TAG_PREFIX + _name, _Constructor.construct_typed_scalar)
_Constructor.add_constructor(_BOOLEAN_WORD_TAG, _Constructor.construct_boolean_word)


class _Representer(SafeRepresenter):
    """Quotes strings other than simple words, since ruamel.yaml cannot read its own `[:0]`."""

    def represent_str(self, data: str) -> Any:
        style = None if _SIMPLE_STRING.fullmatch(data) else '"'
        return self.represent_scalar(f"{_TAG_PREFIX}str", data, style)


_Representer.add_representer(str, _Representer.represent_str)


def _create_yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)  # The optional C parser implements YAML 1.1.
    yaml.Resolver, yaml.Constructor, yaml.Representer = _Resolver, _Constructor, _Representer
    return yaml


def read_yaml(text: bytes, origin: object, key: str = "") -> Any:
    """Parses a spec, or the value of one of its keys.

    Args:
        text: The YAML document.
        origin: What error messages call the document.
        key: The dotted key that the document is the value of; empty for a whole spec.

    Raises:
        UserError: `text` is not valid YAML or exceeds a size limit.
    """
    try:
        if limit := _find_exceeded_limit(text):
            raise UserError(f"{origin} is over a spec's limit of {limit}")
        with warnings.catch_warnings(action="ignore", category=YAMLWarning):
            return convert_scalars(_create_yaml().load(text), key)
    except UserError:
        raise
    # `!!int x` and `%YAML 1.3` raise built-in exceptions, not YAMLError.
    except (YAMLError, ValueError, LookupError, AttributeError, TypeError, AssertionError) as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "in").split())
        raise UserError(f"{origin} is not valid YAML: {reason}") from None


def read_plain_scalar(text: str, key: str) -> Any:
    """Returns the value of `text` as one unquoted scalar, whatever YAML syntax it contains."""
    yaml = _create_yaml()
    tag = yaml.resolver.resolve(ScalarNode, text, (True, False))
    try:
        return convert_scalars(yaml.constructor.construct_document(ScalarNode(tag, text)), key)
    except (
        YAMLError,
        ValueError,
        LookupError,
    ):  # Such as `=` or `-_`, which have a tag but no value.
        return text


def write_yaml(document: Any) -> str:
    """Returns YAML from which `read_yaml` gives `document` again."""
    yaml, stream = _create_yaml(), io.StringIO()
    yaml.default_flow_style, yaml.width = None, MAX_BYTES
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(document, stream)
    return stream.getvalue()


def _find_exceeded_limit(text: bytes) -> str | None:
    """Counts an alias as all that it stands for, without building anything."""
    if len(text) > MAX_BYTES:
        return f"{MAX_BYTES:,} bytes"
    n_values, n_characters = 0, 0
    # For each anchor, and each list or mapping that is open: its values, characters and depth.
    anchored: dict[str | None, tuple[int, int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    depths = [0]
    for event in _create_yaml().parse(text):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, n_values, n_characters))
            anchored[event.anchor] = 0, 0, MAX_DEPTH + 1  # One that holds itself has no end.
            depths.append(0)
            size = 1, 0, 0
        elif isinstance(event, events.CollectionEndEvent):
            anchor, first_value, first_character = opened.pop()
            size = 0, 0, depths.pop() + 1
            anchored[anchor] = n_values - first_value, n_characters - first_character, size[2]
        elif isinstance(event, events.ScalarEvent):
            size = anchored[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, events.AliasEvent):
            size = anchored.get(event.anchor, (0, 0, 0))
        else:
            continue
        n_values, n_characters = n_values + size[0], n_characters + size[1]
        depths[-1] = max(depths[-1], size[2])
        if len(opened) + depths[-1] > MAX_DEPTH:
            return _TOO_DEEP
        if n_values > MAX_VALUES or n_characters > MAX_BYTES:
            return f"{MAX_VALUES:,} values and {MAX_BYTES:,} bytes, with its aliases spelt out"
    return None
