"""Explicit models, encoded as factored ones with a single variable whose values are the states."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import islice, starmap
from typing import Any

import numpy as np

from cpp.semantics.belief import Parts, Point
from cpp.semantics.vocabulary import Conjunction, State, StateLike, Vocabulary
from cpp.syntax.formula import Atom, Is, in_order, label_of
from madd.base.structure import MADD, MMADD, branch_order
from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.meta.numbers import exact
from madd.meta.operators import objects
from madd.model.dbn import DBN
from madd.model.deferred import Deferred
from madd.model.distribution import Distribution, rounding_slack
from madd.model.mdp import MDP, Action
from madd.model.provenance import Provenance
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown

KEYS = (
    "belief",
    "labels",
    "transitions",
    "states",
    "propositions",
    "actions",
    "goal",
    "threshold",
    "description",
)


class BadEntry(InputError):
    """An error in one entry of a description, with the keys that lead to it."""

    keys: tuple[str, ...] = ()


@contextmanager
def entry(*keys: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise bad_entry(keys, error.reason) from None


def bad_entry(keys: tuple[str, ...], reason: str) -> BadEntry:
    error = BadEntry(f"{' > '.join(keys)}: {reason}")
    error.keys = keys
    return error


def known_entries(data: Mapping[Any, Any]) -> dict[str, Any]:
    """A description without its empty entries, if all its keys are known."""
    for key in data:
        if key not in KEYS:
            raise bad_entry((str(key),), unknown("key", key, KEYS).reason)
    return {key: value for key, value in data.items() if value is not None}


class ExplicitVocabulary(Vocabulary):
    """An explicit model, from a description with the keys of the JSON format. Its states are the values of `variable`.

    Case matters in its names, and `state is s` tests for a state.
    """

    def __init__(self, data: Mapping[str, Any], name: str) -> None:
        if "belief" not in data:
            raise InputError('expected a "belief" that gives the initial states their probabilities')
        numbers: dict[str, int] = {}
        read = lru_cache(4096, typed=True)(exact)

        def number(state: Any) -> int:
            return numbers.setdefault(str(state), len(numbers))

        def distribution(given: Any, *keys: str) -> Distribution:
            entries = _entries(given, keys, "states and their probabilities")
            try:
                outcomes = [(number(state), read(_numeral(p))) for state, p in entries]
                if sum(p for _, p in outcomes) == 1 and all(p >= 0 for _, p in outcomes):
                    return Distribution(outcomes)
                return Distribution.checked(outcomes, rounding_slack(str(p) for _, p in entries))
            except InputError as error:
                raise bad_entry(keys, error.reason) from None

        for state in _names(data.get("states", ()), ("states",)):
            number(state)
        declared = len(numbers)
        belief = distribution(data["belief"], "belief")
        # For each proposition, the states that it labels; for each action, its outcomes where it can be executed.
        self._extents = {p: list[int]() for p in _names(data.get("propositions", ()), ("propositions",))}
        self._moves = {a: dict[int, Distribution]() for a in _names(data.get("actions", ()), ("actions",))}
        for state, own in _entries(data.get("transitions", {}), ("transitions",), "states and their actions"):
            limits.check("reading a model")
            source, keys = number(state), ("transitions", str(state))
            for action, outcomes in _entries(own, keys, "actions and their outcomes"):
                rows = self._moves.setdefault(str(action), {})
                rows[source] = distribution(outcomes, *keys, str(action))
        connected = len(numbers)
        for state, labels in _entries(data.get("labels", {}), ("labels",), "states and their propositions"):
            labelled = number(state)
            for label in _names(labels, ("labels", str(state))):
                self._extents.setdefault(label, []).append(labelled)
        if 0 < declared < len(numbers):
            names = list(numbers)
            raise bad_entry(("states",), unknown("state", names[declared], names[:declared]).reason)
        spellings: dict[str, str] = {}
        for action in self._moves:
            if (other := spellings.setdefault(in_order(action), action)) != action:
                raise InputError(f"'{other}' and '{action}' are one joint action; spell it one way")
        strays = ", ".join(map(repr, islice(numbers, connected, connected + 5)))
        note = f"only the labels name {strays}, so nothing leads there; is that a misspelling?"
        self.variable = Variable("state", numbers)
        actions = tuple(starmap(self._action, self._moves.items()))
        initial, notes = DBN({self.variable: Diagram.constant(belief)}), (note,) if strays else ()
        super().__init__(MDP(name, (self.variable,), actions, initial=initial, provenance=Provenance(notes)))

    @cached_property
    def _labels(self) -> list[list[str]]:
        """The propositions that hold at each state."""
        labels: list[list[str]] = [[] for _ in self.variable.values]
        for proposition, states in self._extents.items():
            for state in dict.fromkeys(states):
                labels[state].append(proposition)
        return labels

    def described(self) -> dict[str, Any]:
        """All but the belief, in the JSON format."""
        names = self.variable.values
        transitions: dict[Any, Any] = {state: {} for state in names}
        for action, rows in self._moves.items():
            for state, row in rows.items():
                transitions[names[state]][action] = {names[i]: str(p) for i, p in row.items()}
        return {
            "labels": dict(zip(names, map(list, self._labels))),
            "transitions": {state: own for state, own in transitions.items() if own},
            "propositions": list(self._extents),
            "actions": list(self._moves),
        }

    def _action(self, name: str, rows: dict[int, Distribution]) -> Action:
        """Its diagrams, which are as wide as the model, are built when it is first used."""
        transition: Any = Deferred(lambda: DBN({self.variable: self._table(rows, Distribution.certain(0))}))
        precondition: Any = Deferred(lambda: (self._table(dict.fromkeys(rows, 1), 0),))
        return Action(name, transition, precondition)

    def _table(self, entries: Mapping[int, Any], default: Any) -> Diagram:
        """The function of the state with these entries. Only they cost time in the interpreter."""
        arity = self.variable.arity
        branches = branch_order(arity)
        gap = next((state for state in branches if state not in entries), None)
        filled = entries if gap is None else {**entries, gap: default}
        slots: dict[Any, int] = {}
        states = sorted(filled, reverse=arity == 2)
        own = [slots.setdefault(filled[state], len(slots)) for state in states]
        if len(slots) == 1:
            return Diagram.constant(*slots)
        children = np.full(arity, slots.get(default, 0))
        children[states] = own
        return Diagram(MADD(MMADD([arity], [0], ~children), (self.variable,)), objects(slots))

    def _loosely(self, name: str) -> str:
        return in_order(name)

    @property
    def propositions(self) -> tuple[str, ...]:
        return tuple(self._extents)

    def _test(self, atom: Atom | Is) -> Conjunction:
        if isinstance(atom, Is):
            if (label := label_of(atom)) in self._extents:
                return self._proposition(label)
            if atom.name == self.variable and atom.name not in self._extents:
                return (self._table({self.point(atom.value, ())[0]: 1}, 0),)
        return super()._test(atom)

    def _variable(self, name: str) -> Variable | None:
        return None

    def _proposition(self, name: str) -> Conjunction:
        if name not in self._extents:
            raise unknown("proposition", name, self._extents)
        return (self._table(dict.fromkeys(self._extents[name], 1), 0),)

    def state(self, point: Point) -> State:
        return str(self.variable.values[point[0]])

    def labels(self, point: Point) -> list[str]:
        return self._labels[point[0]]

    def point(self, state: StateLike, parts: Parts) -> Point:
        try:
            return (self.variable.position(str(state)),)
        except InputError:
            raise unknown("state", state, self.variable.values) from None


def from_graph(graph: Any) -> dict[str, Any]:
    """The description of a networkx graph."""
    if not graph.is_directed():
        raise InputError("expected a directed graph")
    transitions: dict[Any, Any] = {}
    for source, target, edge in graph.edges(data=True):
        if "action" not in edge:
            raise InputError(f"the edge from {source} to {target} needs an 'action'")
        outcomes = transitions.setdefault(source, {}).setdefault(edge["action"], {})
        given = edge.get("probability", 1)
        outcomes[target] = exact(outcomes[target]) + exact(given) if target in outcomes else given
    belief, labels = (
        {node: value for node, value in graph.nodes(data=key) if value is not None}
        for key in ("belief", "labels")
    )
    return {"belief": belief, "labels": labels, "transitions": transitions, "states": list(graph)}


def _kind(value: Any) -> str:
    kinds = {dict: "an object", list: "a list", type(None): "null"}
    return kinds.get(type(value)) or repr(str(value)[:30])


def _numeral(value: Any) -> Any:
    if value is None or isinstance(value, bool | list | dict | set):
        raise InputError(f"expected a probability, found {_kind(value)}")
    return value


def _entries(value: Any, keys: tuple[str, ...], wanted: str) -> Iterable[tuple[Any, Any]]:
    if not isinstance(value, dict | Mapping):
        raise bad_entry(keys, f"expected an object of {wanted}, found {_kind(value)}")
    return value.items()


def _names(value: Any, keys: tuple[str, ...]) -> list[str]:
    if not isinstance(value, list | tuple | set | frozenset):
        raise bad_entry(keys, f"expected a list of names, found {_kind(value)}")
    for name in value:
        if name is None or isinstance(name, bool | list | dict):
            raise bad_entry(keys, f"expected a name, found {_kind(name)}")
    names = [str(name) for name in value]
    return sorted(names) if isinstance(value, set | frozenset) else names
