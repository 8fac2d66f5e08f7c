"""The YAML text of `rdf.yaml`. Its schema is in `description.py`."""

from collections.abc import Mapping
from typing import Any

import yaml

from cartocell_bmz.core.errors import UsageError

RDF_NAME = "rdf.yaml"
RDF_NAMES = (RDF_NAME, "bioimageio.yaml")
MAX_RDF_BYTES = 2**20
"""Ours take 3 kB, plus 20 bytes for each training image in a model that lists them."""


class _Loader(yaml.SafeLoader):
    """bioimageio.spec writes YAML 1.2, where a channel named `no` or `off` needs no quotes."""

    def construct_boolean(self, node: yaml.ScalarNode) -> bool | str:
        word: str = node.value
        return {"true": True, "false": False}.get(word.lower(), word)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.construct_boolean)


def read_rdf(contents: Mapping[str, bytes], origin: str) -> dict[str, Any]:
    """Parse the description among a package's files; `origin` names the package in errors."""
    name = next((name for name in RDF_NAMES if name in contents), None)
    if not name:
        raise UsageError(f"{origin} is no model package: it has no rdf.yaml at its top.")
    damaged = f"{origin}: {name} is not a readable description. Get the package again."
    try:
        loader = _Loader(contents[name])
        root = loader.get_single_node()
        if not isinstance(root, yaml.MappingNode):
            raise UsageError(damaged)
        check_rdf_size(_size_without_aliases(root), f"{origin}: {name}, with its aliases expanded,")
        rdf = loader.construct_document(root)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UsageError(damaged) from error
    if not isinstance(rdf, dict):
        raise UsageError(damaged)
    return rdf


def check_rdf_size(size: int, subject: str) -> None:
    """Refuse a description that would take minutes and gigabytes to parse."""
    if size > MAX_RDF_BYTES:
        raise UsageError(
            f"{subject} is over 1 MiB, the limit for a model's description. Get the package again."
        )


def _size_without_aliases(root: yaml.Node) -> int:
    """Count the characters of the text written out in full, stopping once past the limit.

    Aliases of aliases let a few lines stand for billions of values.
    """
    size = 0
    waiting = [root]
    while waiting and size <= MAX_RDF_BYTES:
        node = waiting.pop()
        # A scalar's characters, or at least one separator for each item of a collection.
        size += len(node.value)
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            waiting += [part for pair in node.value for part in pair]
    return size


def encode_rdf(rdf: dict[str, Any]) -> bytes:
    """Give the text of a description."""
    return yaml.safe_dump(rdf, sort_keys=False, allow_unicode=True).encode()
