"""A JANI file as JSON whose objects know their places, and its expressions and properties as syntax."""

import json
import math
import re
from functools import cached_property
from typing import Any

from gmpy2 import mpfr

from madd.formats.prism.grammar import STEPS
from madd.formats.prism.program import refusal
from madd.formats.prism.syntax import MAX_NESTING, Limit, Phrase, Text
from madd.meta.numbers import exact
from madd.runtime import limits
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.files import parse_json

_KINDS = {str: "a string", list: "a list", bool: "true or false", int: "an integer"}
_TYPES = {bool: "bool", int: "int"}
_BINARY = {"∨": "|", "∧": "&", "⇒": "=>", "≠": "!=", "≤": "<=", "≥": ">="} | {x: x for x in "=<>+-*/%"}
_TRIGONOMETRIC = [form.format(name) for name in ("sin", "cos", "tan") for form in ("{}", "a{}", "{}h")]
_FUNCTIONS = ("floor", "ceil", "abs", "sgn", *_TRIGONOMETRIC)
_FILTERS = {"values": "values", "∀": "forall", "∃": "exists"}
_REFUSED = {
    **dict.fromkeys(("aa", "av", "ac"), "arrays"),
    **dict.fromkeys(("da", "dv", "oa", "ov", "empty"), "datatypes"),
    **dict.fromkeys(("∀", "∃"), "the path quantifiers of CTL and LTL"),
    "der": "derivatives in continuous time",
    "timelock": "clocks",
    "nondet": "nondeterministic selections",
    **dict.fromkeys(("multi", "Multi"), "multi-objective queries"),
}
_REQUIRED: Any = object()


class Object(dict[str, Any]):
    """A JSON object. `number` counts the objects that end before it does."""

    __slots__ = ("number", "source")
    number: int
    source: "Document"

    def node(self, operator: str, *parts: Any) -> Phrase:
        return Phrase(operator, parts, self.source, self.number)

    def error(self, reason: str) -> InputError:
        return InputError(reason, self.source.place(self.number))

    def field(self, key: str, kind: type | None = None, default: Any = _REQUIRED) -> Any:
        if key not in self:
            if default is _REQUIRED:
                raise self.error(f'"{key}" is missing here')
            return default
        if kind and type(self[key]) is not kind:
            raise self.error(
                f'expected {_KINDS.get(kind, "an object")} as "{key}", found {_shown(self[key])}'
            )
        return self[key]

    def items_of(self, key: str, kind: type | None = None) -> list[Any]:
        """A list of objects, or of this kind. It may be left out."""
        found: list[Any] = self.field(key, list, [])
        for each in found:
            if type(each) is not (kind := kind or Object):
                raise self.error(f'expected {_KINDS.get(kind, "an object")} in "{key}", found {_shown(each)}')
        return found

    def name(self, key: str = "name") -> Phrase:
        return self.node("name", self.field(key, str))

    def expression(self, key: str) -> Phrase:
        return _syntax(self.field(key), self)

    def optional(self, key: str) -> Phrase | None:
        return self.expression(key) if key in self else None

    def wrapped(self, key: str, default: int | bool) -> Phrase:
        """An expression that is written as {"exp": ...}."""
        return self.field(key, Object).expression("exp") if key in self else _syntax(default, self)

    def type(self) -> tuple[str, Phrase | None, Phrase | None]:
        """The base of the object's type, and its bounds."""
        given, low, high = self.field("type"), None, None
        if type(given) is Object:
            if given.field("kind", str) != "bounded":
                raise given.error(f"{given['kind']:.20} types are not supported")
            low, high = given.optional("lower-bound"), given.optional("upper-bound")
            given = given.field("base", str)
        if given in ("clock", "continuous"):
            raise self.error(refusal(given))
        if given not in ("bool", "int", "real"):
            raise self.error(f"expected the type bool, int, real or a bounded one, found {_shown(given)}")
        return given, low, high


class Document:
    """The JSON of a file. `rewards` gathers what its properties add up, each under the name that they use."""

    def __init__(self, name: str, text: str) -> None:
        self._text, self._count = Text(name, text), 0
        self.rewards: dict[str, tuple[Phrase, frozenset[str]]] = {}
        try:
            self.root = parse_json(text, MAX_NESTING, object_pairs_hook=self._object, parse_float=exact)
        except json.JSONDecodeError as error:
            raise InputError(f"the JSON is malformed: {error.msg}", self._text.place(error.pos)) from None
        except InputError:
            raise
        except ValueError:
            raise InputError("an integer has too many digits") from None
        if type(self.root) is not Object:
            raise InputError("expected a JANI model, which is a JSON object")

    def _object(self, pairs: list[tuple[str, Any]]) -> Object:
        found = Object(pairs)
        found.number, found.source = self._count, self
        self._count += 1
        if not self._count & 0xFFFF:
            limits.check("reading the model")
        return found

    @cached_property
    def _starts(self) -> list[int]:
        starts, waiting = [], []
        for found in re.finditer(r'"(?:[^"\\]++|\\.)*+"|[{}]', self._text.text):
            if found[0] == "{":
                waiting.append(found.start())
            elif found[0] == "}":
                starts.append(waiting.pop())
        return starts

    def place(self, position: int) -> Place:
        return self._text.place(self._starts[position])


def _shown(value: Any) -> str:
    return json.dumps(value, default=lambda number: float(mpfr(number)))[:40]


def _syntax(value: Any, parent: Object) -> Phrase:
    kind = type(value)
    if kind is str:
        return parent.node("name", value)
    if kind is not Object:
        if value is None or kind in (list, float):  # the floats are NaN and the infinities
            raise parent.error(f"expected an expression, found {_shown(value)}")
        return parent.node("literal", int(value) if kind is bool else value, _TYPES.get(kind, "real"))
    operator = value.get("op")
    if type(operator) is not str:
        if value.get("constant") in ("e", "π"):
            return value.node("literal", math.e if value["constant"] == "e" else math.pi, "real")
        if "distribution" in value:
            return value.node("unsupported", "samples from distributions")
        operator = value.field("op", str)
    if operator in _BINARY:
        left, right = value.expression("left"), value.expression("right")
        if operator == "-":
            operator, right = "+", right.like("-", right)
        symbol = _BINARY[operator]
        is_chained = symbol in "&|+*" and left.operator == symbol
        return value.node(symbol, *(left.parts if is_chained else [left]), right)
    if operator == "ite":
        return value.node("?", *map(value.expression, ("if", "then", "else")))
    if operator == "¬":
        return value.node("!", value.expression("exp"))
    if operator in ("min", "max", "pow", "log"):
        left, right = value.expression("left"), value.expression("right")
        if operator == "pow":  # it is real even for two integers
            left = left.like("*", left, left.like("literal", 1, "real"))
        return value.node("call", operator, left, right)
    if operator in _FUNCTIONS:
        return value.node("call", operator, value.expression("exp"))
    if operator == "trc":
        part = value.expression("exp")
        is_negative = part.like("<", part, _syntax(0, value))
        return value.node("?", is_negative, part.like("call", "ceil", part), part.like("call", "floor", part))
    if operator == "call":
        arguments = (_syntax(each, value) for each in value.field("args", list))
        return value.node("apply", value.field("function", str), *arguments)
    return _property(operator, value)


def _property(operator: str, value: Object) -> Phrase:
    if operator in _REFUSED:
        return value.node("unsupported", _REFUSED[operator])
    if operator in ("initial", "deadlock"):
        return value.node("label", operator.removesuffix("ial"))
    if operator == "filter":
        function = _FILTERS.get(value.field("fun", str), value["fun"])
        values, states = value.expression("values"), value.expression("states")
        if function == "values" and states[:2] == ("label", ("init",)):
            return values
        return value.node("filter", "state" if function == "values" else function, values, states)
    if operator in ("U", "W", "R", "F", "G"):
        parts = [value.expression(key) for key in (("exp",) if operator in "FG" else ("left", "right"))]
        keys = (key for key in ("step-bounds", "time-bounds") if key in value)  # a step takes a unit of time
        bounds = [limit for key in keys for limit in _limits(value.field(key, Object), None)]
        for each in value.items_of("reward-bounds"):
            bounds += _limits(each.field("bounds", Object), _reward(each))
        operator, parts = ("U", [_syntax(True, value), *parts]) if operator == "F" else (operator, parts)
        return value.node("release" if operator == "R" else operator, tuple(bounds), *parts)
    if operator not in (measures := [kind + end for kind in "PES" for end in ("min", "max")]):
        raise unknown("operator", operator, (*_BINARY, *measures), value.source.place(value.number))
    direction = "least" if operator.endswith("min") else "greatest"
    if operator[0] == "P":
        return value.node("P", direction, None, value.expression("exp"))
    if operator[0] == "S":
        if "accumulate" in value:
            return value.node("R", direction, _reward(value), value.node("S"))
        return value.node("P", direction, None, value.node("S", value.expression("exp")))
    return value.node("R", direction, _reward(value), _reward_path(value))


def _reward_path(value: Object) -> Phrase:
    instants = [Limit("<=", x.expression("instant"), _reward(x)) for x in value.items_of("reward-instants")]
    keys = (key for key in ("step-instant", "time-instant") if key in value)
    instants += [Limit("<=", value.expression(key)) for key in keys]
    if not value.get("accumulate"):
        if "reach" in value or [each.reward for each in instants] != [None]:
            return value.node("unsupported", "expected values without accumulation, other than at a step,")
        return value.node("I", instants[0].amount)
    if "reach" in value:
        return value.node("U", tuple(instants), _syntax(True, value), value.expression("reach"))
    return value.node("C", tuple(instants))


def _reward(value: Object) -> str:
    """The name under which the model is to have this reward."""
    moments = frozenset(value.items_of("accumulate", str) or ["exit"])
    for moment in moments - {"steps", "exit", "time"}:
        raise unknown("accumulation", moment, ("steps", "exit", "time"), value.source.place(value.number))
    if moments == {"time"}:  # a step of a discrete model takes one unit
        moments = frozenset(["exit"])
    if value.field("exp") == 1 and moments == {"steps"} and "bounds" not in value and "instant" not in value:
        return STEPS
    name = f"#{value.number}"
    value.source.rewards[name] = value.expression("exp"), moments
    return name


def _limits(interval: Object, reward: str | None) -> list[Limit]:
    found = []
    for end, symbol in ("lower", ">"), ("upper", "<"):
        if end in interval:
            relation = symbol if interval.field(f"{end}-exclusive", bool, False) else symbol + "="
            found.append(Limit(relation, interval.expression(end), reward))
    return found
