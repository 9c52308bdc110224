"""What a module defines: for a symbol that CREATE left out, and for messages about one."""

from __future__ import annotations

from nerite_worker.failures import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def defined(namespace: dict[str, Any]) -> dict[str, Any]:
    """The module's own functions and classes, each under its first name."""
    found: dict[str, Any] = {}
    for name, value in list(namespace.items()):
        is_own = callable(value) and getattr(value, "__module__", None) == namespace["__name__"]
        if is_own and not any(value is known for known in found.values()):
            found[name] = value
    return found


def only_candidate(namespace: dict[str, Any], kind: str) -> str:
    """Private names, and classes that cannot accumulate, count only if there is nothing else."""
    wants_class = kind == "aggregate"
    own = defined(namespace)
    names = [name for name, value in own.items() if isinstance(value, type) == wants_class]
    if wants_class:
        methods = {"accumulate", "accumulate_batch"}
        names = [name for name in names if methods & set(dir(own[name]))] or names
    names = [name for name in names if not name.startswith("_")] or names
    if len(names) == 1:
        return names[0]
    one, several = ("class", "classes") if wants_class else ("function", "functions")
    what = f"several {several} ({', '.join(names)})" if names else f"no {one}"
    raise Failure(f"its body defines {what}; name the one to use in the property 'symbol'")


def line_of(name: str, source: str | bytes) -> int | None:
    """The last top-level statement that binds `name`."""
    import ast

    line = None
    for statement in ast.parse(source).body:
        is_definition = hasattr(statement, "name")
        for node in [statement] if is_definition else ast.walk(statement):
            is_assigned = isinstance(getattr(node, "ctx", None), ast.Store)
            bound = getattr(node, "asname", None) or getattr(node, "name", None)
            if name == (getattr(node, "id", None) if is_assigned else bound):
                line = getattr(node, "lineno", statement.lineno)
    return line
