"""Parts of a model that are made when they are first read, such as the diagrams of its terms."""

import dataclasses
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from madd.runtime.interpreter import rare_collections, room_on_the_stack

Owner = TypeVar("Owner")

_making = threading.RLock()  # the parts of one model share their translator


class Deferred:
    """The value of `make(*terms)`, which is computed once. It is pickled as that value, unless it `is_portable`."""

    __slots__ = ("_is_portable", "_recipe", "_value")

    def __init__(self, make: Callable[..., Any], *terms: Any, is_portable: bool = False) -> None:
        self._is_portable = is_portable
        self._recipe: tuple[Any, ...] = (make, *terms)
        self._value: Any = None

    def __call__(self) -> Any:
        if self._recipe:
            with _making, room_on_the_stack(), rare_collections():
                if self._recipe:
                    self._value, self._recipe = self._recipe[0](*self._recipe[1:]), ()
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        if self._recipe and self._is_portable:
            return partial(Deferred, is_portable=True), self._recipe
        return made, (self(),)


def later(make: Callable[..., Owner], *terms: Any) -> Owner:
    """A Deferred, with the type of its value, for a field that is read `on_demand`."""
    return cast(Owner, Deferred(make, *terms))


def made(part: Any) -> Any:
    return part() if type(part) is Deferred else part


class _Field:
    def __init__(self, default: Any) -> None:
        self._default = default

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __set__(self, owner: object, value: Any) -> None:
        owner.__dict__[self._name] = value

    def __get__(self, owner: object, _: type) -> Any:
        if owner is None:
            return self._default
        value = owner.__dict__[self._name]
        if type(value) is Deferred:
            value = owner.__dict__[self._name] = value()
        return value


def on_demand(default: Any = dataclasses.MISSING) -> Any:
    """A dataclass field that may be given a Deferred, and reads as its value. `vars` shows it as it is."""
    return _Field(default)


def restating(*sources: str) -> Any:
    """A dataclass field for another form of these fields. A copy has None, unless `replace` left them alone."""
    return dataclasses.field(default=None, init=False, metadata={"sources": frozenset(sources)})


def is_deferred(owner: object, name: str) -> bool:
    """Whether reading this field would still have to make it."""
    part = vars(owner)[name]
    return type(part) is Deferred and bool(part._recipe)


def after(part: Any, change: Callable[[Any], Any]) -> Any:
    """A function of a part, which is deferred if the part still is."""
    if type(part) is Deferred and part._recipe:
        return Deferred(lambda: change(part()))
    return change(made(part))


def replace(owner: Owner, **changes: Any) -> Owner:
    """Like `dataclasses.replace`, but what is deferred stays so, and a field that is `restating` may be set."""
    parts, fields = vars(owner), dataclasses.fields(owner)  # type: ignore[arg-type]
    restated = {
        each.name: changes.pop(each.name, getattr(owner, each.name))
        for each in fields
        if each.metadata and (each.name in changes or each.metadata["sources"].isdisjoint(changes))
    }
    copy = type(owner)(**{each.name: parts[each.name] for each in fields if each.init} | changes)
    vars(copy).update(restated)
    return copy
