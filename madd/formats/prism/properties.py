"""The properties of a model: from their syntax, in PRISM or JANI, to terms over measures and filters."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from madd.formats.prism.grammar import PATHS, STEPS
from madd.formats.prism.program import Constant, Definitions, read_properties, read_property
from madd.formats.prism.scope import Scope, Typed
from madd.formats.prism.syntax import Limit, Phrase, Text, Tokens, is_name
from madd.model.commands.properties import FILTERS, Bound, Filter, Measure, Property
from madd.model.commands.system import System
from madd.model.expressions.terms import atom, cases, chain, relation
from madd.runtime.errors import InputError, unknown
from madd.runtime.interpreter import room_on_the_stack

_OPPOSITE: dict[Any, Any] = {"least": "greatest", "greatest": "least"}
_LTL = "LTL is not supported: a path formula has one of F, G, U, W, R and X"


class PropertyScope(Scope):
    """The model's own properties and those of its property file, which is parsed when it is first needed."""

    def __init__(
        self, model: Scope, system: System, own: Mapping[str, Phrase], file: Callable[[], Tokens | None]
    ) -> None:
        self._system, self._file = system, file
        self._definitions = Definitions(dict(model.names), {}, dict(own))
        super().__init__(self._definitions.names, model.reading, model.variables)

    def _read(self) -> Definitions:
        if tokens := self._file():
            with room_on_the_stack():
                more = read_properties(tokens)
            for name, each in more.names.items():
                if name in self.names or name in self.variables:
                    place = (each.name if type(each) is Constant else each).place()  # type: ignore[union-attr]
                    raise InputError(f"the model already declares '{name}'", place)
            for name in more.labels.keys() & self._system.labels.keys():
                raise more.labels[name].error(f'the model already has the label "{name}"')
            for table, added in zip(vars(self._definitions).values(), vars(more).values()):
                table.update(added)
        self._file = lambda: None
        return self._definitions

    def check_settings(self) -> None:
        """Refuse to set or to leave open what is no constant."""
        for name in (*self.reading.given, *sorted(self.reading.open)):
            if type(self.names.get(name) or self._read().names.get(name)) is not Constant:
                raise unknown("constant", name, self.declared(Constant))
            self.typed(self.names[name].name)  # type: ignore[union-attr]

    def listed(self) -> Sequence[str]:
        return list(self._read().properties)

    def starting(self, states: Any) -> "PropertyScope":
        self._read()
        other = copy(self)
        other._system, other._known = replace(self._system, initial=states), {}
        return other

    def __call__(self, wanted: str) -> Property:
        """The property that has this name, or this number in the list, or else this text."""
        known, name = self._read().properties, wanted.strip()
        name = name if name in known else {str(i): each for i, each in enumerate(known, 1)}.get(name, name)
        is_word = is_name(name) and name not in (*self.names, *self.variables, "true", "false")
        if name not in known and (is_word or name.isdecimal()):
            raise unknown("property", name, known)
        with room_on_the_stack():
            own, node = (
                (name, known[name]) if name in known else read_property(Tokens(Text("the property", wanted)))
            )
            found = self._fix(self.typed(node), node)
        return Property(own or name, found.term, found.type == "bool")

    def _compile(self, node: Phrase) -> Typed:
        if node.operator == "label":
            return self._label(node)
        if (kind := node.operator) not in ("P", "R"):
            return self._filter(node) if kind == "filter" else super()._compile(node)
        direction, reward, path = node.parts
        if direction is None and not self._system.is_chain:
            raise node.error(f"an MDP has a value for each policy; ask for {kind}min or {kind}max")
        direction = direction or "greatest"
        term = self._chance(path, direction) if kind == "P" else self._expectation(path, direction, reward)
        return Typed(term, "real")

    def _label(self, node: Phrase) -> Typed:
        [name], system, own = node.parts, self._system, self._definitions
        if name in system.labels:
            return Typed(system.labels[name], "bool")
        if name in ("init", "deadlock"):
            return Typed(system.initial if name == "init" else relation("not", system.enabled), "bool")
        if (body := own.labels.get(name) or own.properties.get(name)) is None:
            raise unknown("label", name, (*system.labels, *own.labels, "init", "deadlock"), node.place())
        return self.defined(("label", name), node, body)

    def _filter(self, node: Phrase) -> Typed:
        function, values, states = node.parts
        if function in ("print", "printall", "range", "argmin", "argmax"):
            raise node.error(f"filters that give several values, such as {function}, are not supported")
        if function not in FILTERS:
            raise unknown("filter", function, FILTERS, node.place())
        kind = "bool" if function in ("count", "forall", "exists") else "real"
        if function in ("state", "first"):
            kind = self.typed(values).type
        found = Filter(function, self.closed(values, kind), self.condition(states))
        kind = "int" if function == "count" else kind
        return Typed(atom("state", found, "bool" if kind == "bool" else "number"), kind)

    def _chance(self, path: Phrase, direction: Any) -> Any:
        """The other temporal operators are complements of until, under the opposite direction."""
        operator, parts = path.operator, path.parts
        if operator == "S":
            return _measure(Measure("average", direction, earning=self.condition(parts[0])))
        if not _is_temporal(path):
            return cases([self.condition(path), 1, 0])
        if operator == "!":
            return _complement(self._chance(parts[0], _OPPOSITE[direction]))
        if operator in ("&", "|", "=>"):
            if operator == "=>":
                operator, parts = "|", (parts[0].like("!", parts[0]), parts[1])
            temporal = [part for part in parts if _is_temporal(part)]
            if len(temporal) == 1:
                others = (part for part in parts if part is not temporal[0])
                now, chance = (
                    self.condition(path.like(operator, *others)),
                    self._chance(temporal[0], direction),
                )
                return cases([now, chance, 0] if operator == "&" else [now, 1, chance])
        if operator not in PATHS or any(map(_is_temporal, parts[1:])):
            raise path.error(_LTL)
        bounds, terms = tuple(map(self._bound, parts[0])), [self.condition(part) for part in parts[1:]]
        if operator == "U":
            return _measure(Measure("until", direction, terms[1], terms[0], bounds))
        *hold, goal = (relation("not", term) for term in terms)
        if operator == "W":
            hold, goal = [goal], chain("and", [*hold, goal])
        return _complement(_measure(Measure("until", _OPPOSITE[direction], goal, chain("and", hold), bounds)))

    def _expectation(self, path: Phrase, direction: Any, reward: str | Phrase | None) -> Any:
        operator, parts = path.operator, path.parts
        earned: dict[str, Any] = {"earning": 1} if reward == STEPS else {"reward": self._reward(reward, path)}
        if operator == "S":
            return _measure(Measure("average", direction, **earned))
        if operator in ("C", "I"):
            bounds = tuple(map(self._bound, parts[0] if operator == "C" else [Limit("<=", parts[0])]))
            if any(bound.relation[0] == ">" for bound in bounds):
                raise path.error("a cumulative reward takes upper bounds only, as in C<=10")
            kind: Any = "total" if operator == "C" else "instant"
            return _measure(Measure(kind, direction, bounds=bounds, **earned))
        if operator != "U" or any(map(_is_temporal, parts[1:])) or self.condition(parts[1]) != 1:
            raise path.error(
                "expected F, C, I or S after R; rewards until an LTL formula holds are not supported"
            )
        if parts[0]:
            raise path.error("the reward until a goal takes no bound; C<=k is the reward within k steps")
        return _measure(Measure("reach", direction, self.condition(parts[2]), **earned))

    def _reward(self, wanted: str | Phrase | None, node: Phrase) -> str:
        names = [name for name in self._system.rewards if not name.startswith("#")]
        if isinstance(wanted, str):
            if wanted not in self._system.rewards:
                raise unknown("reward", wanted, names, node.place())
            return wanted
        number = 1 if wanted is None else self.constant(wanted, "int")
        if not 1 <= number <= len(names):
            raise node.error(
                f"the model has no reward number {number}" if names else "the model has no rewards"
            )
        return names[number - 1]

    def _bound(self, limit: Limit) -> Bound:
        reward = None if limit.reward is None else self._reward(limit.reward, limit.amount)
        amount = self.constant(limit.amount, "real" if reward else "int")
        if amount < 0 and limit.relation[0] == ">":
            raise limit.amount.error("a bound cannot be negative")
        if amount < 0 or (amount == 0 and limit.relation == "<"):
            raise limit.amount.error("no path meets this bound")
        return Bound(limit.relation, amount, reward)


def _measure(measure: Measure) -> Any:
    return atom("state", measure, "number")


def _complement(chance: Any) -> Any:
    return chain("+", [1, chain("*", [chance, -1])])


def _is_temporal(node: Any) -> bool:
    if type(node) is not Phrase or node.operator in ("P", "R", "filter"):
        return False
    return node.operator in PATHS or any(map(_is_temporal, node.parts))
