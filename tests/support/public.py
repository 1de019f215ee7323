"""The public functions, classes, methods and properties that aarray itself defines."""

import inspect

import aarray as aa
from aarray.serve.weights import Snapshot

#: Users get these from calls, and call their methods.
_RESULTS = {"aa.serve.Snapshot": Snapshot}
#: Arrays use these of the engine.
INTERNAL = {"Var.adapt", "Var.is_held", "Var.watch"}
#: `create_task` drives these.
_COROUTINE = {"Task.send", "Task.throw", "Task.close"}
WITHOUT_PUBLIC_PARAMETERS = (aa.Array, aa.Task, aa.engine.Var)


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("aarray")


def _within(path, thing):
    if inspect.ismodule(thing):
        # Its own functions come first, so that one that is also a method goes by its own name.
        members = [(f"{path}.{name}", getattr(thing, name)) for name in thing.__all__]
        for member in sorted(members, key=lambda member: not inspect.isfunction(member[1])):
            yield from _within(*member)
    elif is_ours(thing) and inspect.isfunction(thing):
        yield path, thing
    elif is_ours(thing) and inspect.isclass(thing):
        yield path, thing
        for name in dir(thing):
            member = inspect.getattr_static(thing, name)
            member = getattr(member, "__func__", member)
            if name.startswith("_") or f"{thing.__name__}.{name}" in INTERNAL | _COROUTINE:
                continue
            if isinstance(member, property) or (is_ours(member) and inspect.isfunction(member)):
                yield f"{path}.{name}", member


def documented():
    """By name. Something that has several names is listed once."""
    found = {}
    for root in {"aa": aa, "aa.compile": aa.compile, **_RESULTS}.items():
        for name, thing in _within(*root):
            found.setdefault(thing, name)
    return {name: thing for thing, name in found.items()}


def parameters(thing):
    if isinstance(thing, property) or thing in WITHOUT_PUBLIC_PARAMETERS:
        return {}
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        return {}
    found = inspect.signature(thing).parameters.items()
    return {name: p for name, p in found if name not in ("self", "cls") and name[0] != "_"}
