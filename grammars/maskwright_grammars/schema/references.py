"""Where a subschema stands: its dialect, and what its references mean."""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

from maskwright_grammars.errors import Refusal
from maskwright_grammars.pointers import pointer_of, unescaped
from maskwright_grammars.schema.dialects import SUBSCHEMA_MAPS, SUBSCHEMAS
from maskwright_grammars.schema.resources import Resource, Resources, absolute


class Scope:
    def __init__(self, resources: Resources, resource: Resource, history: tuple[Resource, ...]) -> None:
        self.dialect = resource.dialect
        # The resources with dynamic anchors that were entered on the way here, outermost first.
        self.history = (*history, resource) if resource.dynamic_anchors and resource not in history else history
        self._resources = resources
        self._resource = resource
        self._targets: dict[tuple[str, str], tuple[Any, Scope]] = {}

    @staticmethod
    def of_root(schema: Any, has_dynamic_anchors: bool) -> Scope:
        resources = Resources(schema)
        if has_dynamic_anchors:
            resources.index()
        return Scope(resources, resources.root, ())

    def around(self, schema: Any) -> Scope:
        """The scope inside a subschema, which is a new one if that has an identifier."""
        if type(schema) is bool or not ("$id" in schema or "id" in schema):
            return self
        return self._enter(self._resources.around(schema, self._resource))

    def resolve(self, keyword: str, reference: str) -> tuple[Any, Scope]:
        if (keyword, reference) not in self._targets:
            target, resource = self._look_up(keyword, reference)
            if type(target) is not dict and type(target) is not bool:
                raise Refusal(
                    f"the reference {reference!r} leads to nothing in this schema, "
                    "and remote references are never fetched"
                )
            self._targets[keyword, reference] = target, self._enter(resource)
        return self._targets[keyword, reference]

    def _enter(self, resource: Resource) -> Scope:
        return self if resource is self._resource else Scope(self._resources, resource, self.history)

    def _look_up(self, keyword: str, reference: str) -> tuple[Any, Resource]:
        uri, fragment = absolute(self._resource.uri, reference)
        resource = self._resource if uri == self._resource.uri else self._resources.find(uri)
        if resource is None:
            return None, self._resource
        fragment = unquote(fragment)
        if fragment.startswith("/"):
            found = self._follow(resource, fragment)
            # Many schemas give their parts identifiers, and still write pointers from the document's root.
            is_lost = found[0] is None and reference.startswith("#")
            return self._follow(self._resources.root, fragment) if is_lost else found
        if fragment:
            self._resources.index()
        if keyword == ("$dynamicRef" if fragment else "$recursiveRef") and fragment in resource.dynamic_anchors:
            resource = next((outer for outer in self.history if fragment in outer.dynamic_anchors), resource)
            return resource.dynamic_anchors[fragment], resource
        return resource.anchors.get(fragment) if fragment else resource.schema, resource

    def _follow(self, resource: Resource, pointer: str) -> tuple[Any, Resource]:
        target, holds = resource.schema, "a schema"
        for step in pointer.split("/")[1:]:
            if type(target) is list and step.isdecimal() and len(step) < 10 and int(step) < len(target):
                target = target[int(step)]
            else:
                target = target.get(unescaped(step)) if type(target) is dict else None
            if holds == "a schema" and (step in SUBSCHEMA_MAPS or (step in SUBSCHEMAS and type(target) is list)):
                holds = "schemas"
            elif holds == "schemas" or (holds == "a schema" and step in SUBSCHEMAS):
                holds, resource = "a schema", self._resources.around(target, resource)
            else:
                holds = "other data"  # in which an identifier means nothing
        return target, resource


def pointer_to(root: object, target: object) -> str:
    """The JSON pointer of an object within the root, found by identity; the root's own if it is not there."""
    stack: list[tuple[object, tuple[Any, ...]]] = [(root, ())]
    while stack:
        value, path = stack.pop()
        if value is target:
            return pointer_of(*path)
        children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        stack += ((child, (*path, key)) for key, child in children if isinstance(child, dict | list))
    return ""
