"""A definition as a graph of subschemas, with every reference followed."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from referencing import Registry, Specification
from referencing.exceptions import InvalidAnchor, NoSuchAnchor, PointerToNowhere, Unresolvable
from referencing.jsonschema import specification_with

from schemas.validation.drafts import IN_PLACE, TO_PARTS, Draft, Subschema, children, declared_draft
from schemas.validation.faults import BadDefinition, Path

if TYPE_CHECKING:
    from referencing._core import Resolved, Resolver

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


@dataclass(eq=False)
class Node:
    schema: Subschema
    path: Path
    in_place: list["Node"] = field(default_factory=list)
    to_parts: list["Node"] = field(default_factory=list)

    @property
    def applied(self) -> list["Node"]:
        return self.in_place + self.to_parts

    def on_same_value(self) -> list["Node"]:
        """This node, and all that it applies without going into a property or an item."""
        found, seen = [self], {self}
        for node in found:
            found += (fresh := [each for each in node.in_place if each not in seen])
            seen.update(fresh)
        return found

    def patterns(self) -> Iterator[tuple[Path, str]]:
        if isinstance(pattern := self.schema.get("pattern"), str):
            yield (*self.path, "pattern"), pattern
        if isinstance(by_pattern := self.schema.get("patternProperties"), dict):
            yield from (((*self.path, "patternProperties", key), key) for key in by_pattern)


def _objects(value: Any, path: Path = ()) -> Iterator[tuple[Path, Subschema]]:
    if isinstance(value, dict):
        yield path, value
    for step, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, dict | list):
            yield from _objects(child, (*path, step))


def _follow(reference: Any, resolver: "Resolver[Any]", path: Path) -> "Resolved[Any]":
    try:
        target = resolver.lookup(reference)
    except (PointerToNowhere, NoSuchAnchor, InvalidAnchor, TypeError, ValueError, AttributeError):
        # The last three are what the library raises for a pointer that runs into a plain value.
        raise BadDefinition(path, f"{reference!r} points to nothing in this schema") from None
    except Unresolvable:
        raise BadDefinition(
            path,
            f"{reference!r} is outside this schema, and nothing is fetched; copy it into $defs",
        ) from None
    if not isinstance(target.contents, dict | bool):
        raise BadDefinition(path, f"{reference!r} points to something that is not a schema")
    return target


def _specification(draft: Draft) -> Specification[Any]:
    """The library's own walk fails on `dependencies` that mixes schemas with lists of names."""
    standard = specification_with(draft.uri)
    return Specification(  # type: ignore[call-arg]  # mypy cannot see its attrs constructor.
        name=standard.name,
        id_of=standard.id_of,
        subresources_of=lambda schema: (child for _, child in children(schema)),
        maybe_in_subresource=standard.maybe_in_subresource,
        anchors_in=lambda _, schema: standard.anchors_in(schema),
    )


def read_graph(definition: Subschema, draft: Draft) -> list[Node]:
    """Every subschema that is an object, the root first."""
    specification = _specification(draft)
    root = specification.create_resource(definition)
    # A reference may point anywhere, such as into OpenAPI's `components`.
    nodes = {id(schema): Node(schema, path) for path, schema in _objects(definition)}
    reached: dict[Node, None] = {}
    registry: Registry[Any] = Registry().with_resource(root.id() or "", root)
    try:
        pending = [(nodes[id(definition)], registry.crawl().resolver(root.id() or ""))]
        while pending:
            node, resolver = pending.pop()
            if node in reached:
                continue
            reached[node] = None
            declared_draft(node.schema, node.path)
            for keyword in REFERENCES:
                if keyword in node.schema:
                    target = _follow(node.schema[keyword], resolver, (*node.path, keyword))
                    if isinstance(target.contents, dict):
                        node.in_place.append(nodes[id(target.contents)])
                        pending.append((node.in_place[-1], target.resolver))
            for path, schema in children(node.schema):
                child = nodes[id(schema)]
                if path[0] in IN_PLACE:
                    node.in_place.append(child)
                elif path[0] in TO_PARTS:
                    node.to_parts.append(child)
                scope = resolver.in_subresource(specification.create_resource(schema))
                pending.append((child, scope))
    except BadDefinition:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise BadDefinition((), f"an $id or a subschema cannot be read: {error}") from None
    return list(reached)


def without_recursion(nodes: list[Node]) -> list[Node]:
    """The nodes from which no cycle can be reached, each after all that it applies."""
    sorter = TopologicalSorter({node: node.applied for node in nodes})
    with suppress(CycleError):  # It still hands out every node that no cycle blocks.
        sorter.prepare()
    ordered: list[Node] = []
    while ready := sorter.get_ready():
        ordered += ready
        sorter.done(*ready)
    return ordered


def expanded_sizes(nodes: list[Node]) -> Iterator[tuple[Node, int]]:
    """How many subschemas each node holds once references are written out, smallest parts first.

    Recursion ends with the data, so a recursive part counts as one. A cycle that stays on the
    same value never ends, and is refused.
    """
    finite = set(without_recursion(nodes))
    edges: Mapping[Node, list[Node]] = {
        node: node.in_place + [part for part in node.to_parts if part in finite] for node in nodes
    }
    try:
        ordered = list(TopologicalSorter(edges).static_order())
    except CycleError as error:
        path = next(
            (*node.path, keyword)
            for node in error.args[1]
            for keyword in REFERENCES
            if keyword in node.schema
        )
        raise BadDefinition(
            path, "this reference leads back to itself without going into a property or an item"
        ) from None
    sizes: dict[Node, int] = {}
    for node in ordered:
        recursive_parts = len(node.applied) - len(edges[node])
        sizes[node] = 1 + recursive_parts + sum(sizes[child] for child in edges[node])
        yield node, sizes[node]
