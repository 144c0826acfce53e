"""The meaning of a JANI network. Locations become variables; assignment levels and transients are substituted away."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from madd.formats.jani.document import Document, Object
from madd.formats.prism.program import REFUSED, Constant, Declaration, Function, declare, refusal
from madd.formats.prism.scope import Reading, Scope, Typed
from madd.formats.prism.syntax import Phrase
from madd.model.commands.composition import Overlaps
from madd.model.commands.system import Command, Outcome, Synchronisation, System
from madd.model.expressions.terms import Term, atom, cases, chain, memoised, relation, substitution
from madd.runtime import limits
from madd.runtime.errors import unknown

_IS_CHAIN = {"mdp": False, "lts": False, "dtmc": True}


class _Target(NamedTuple):
    """What an assignment of an edge sets, until the levels have been resolved."""

    level: int
    atom: Term

    @property
    def tag(self) -> Any:
        return self.atom.tag


class _Effects(NamedTuple):
    """Of some edges: the first level that writes each atom, the last that reads it, and the rewards that they set."""

    writes: dict[Term, int]
    reads: dict[Term, int]
    rewards: set[str]

    def interacts(self, other: "_Effects") -> bool:
        """Two that set parts of one reward do, as the reward need not be their sum."""
        sees = (
            level < a.reads.get(x, level)
            for a, b in ((self, other), (other, self))
            for x, level in b.writes.items()
        )
        return bool(self.writes.keys() & other.writes.keys() or self.rewards & other.rewards or any(sees))


class _Transient(NamedTuple):
    """A transient variable's initial value, and the tests and values that locations give it."""

    initial: Any
    cases: list[Any]


class _Instance(NamedTuple):
    name: str
    automaton: Object
    scope: Scope
    locations: dict[str, int]
    location: Any  # its atom, or 0 if there is only one

    def at(self, holder: Object, name: Any) -> int:
        if type(name) is not str or name not in self.locations:
            raise unknown("location", name, self.locations, holder.source.place(holder.number))
        return self.locations[name]


class Network:
    def __init__(self, document: Document, reading: Reading) -> None:
        self._document, self._root, self._reading = document, document.root, reading
        self._overlaps, self._starts = Overlaps(), reading.starts
        self._transients: dict[Term, _Transient] = {}
        self._visible: dict[str, Typed] = {}  # to properties: all variables, under the model's names for them
        self._reads = memoised(self._atoms, lambda _: frozenset())
        if (kind := self._root.field("type", str)) in REFUSED:
            raise self._root.error(refusal(kind))
        if kind not in _IS_CHAIN:
            raise self._root.error(f"expected an mdp or a dtmc, found {kind!r:.40}")
        names: dict[str, Any] = {}
        for each in self._root.items_of("constants"):
            name, (base, low, high) = each.name(), each.type()
            declare(names, name, Constant(name, base, each.optional("value"), low, high), "name")
        self._global = Scope(_functions(self._root, names), reading, {})
        self.properties: dict[str, Phrase] = {}
        for each in self._root.items_of("properties"):
            declare(self.properties, each.name(), each.expression("expression"), "property")

    def _atoms(self, term: Term) -> frozenset[Term]:
        return frozenset().union(*map(self._reads, term.parts)) if term.parts else frozenset([term])

    def system(self) -> tuple[System, Scope]:
        """The commands, and the scope of the properties."""
        root, composition = self._root, self._root.field("system", Object)
        self._declare(root, self._global, {})
        instances = list(self._instances(composition.items_of("elements")))
        for instance in instances:
            self._locate(instance)
        self._now = substitution({x: cases([*own.cases, own.initial]) for x, own in self._transients.items()})
        self._starts.append(self._global.condition(root.wrapped("restrict-initial", True)))
        labels, earned = {}, {}
        for name, value in self._global.variables.items():
            if value.term in self._transients and value.type == "bool":
                labels[name] = self._now(value.term)
            elif value.term in self._transients:
                earned[name] = value.term, frozenset(["steps", "exit"])
        inner = replace(self._global, variables=self._visible)
        earned |= {name: (inner.number(node), when) for name, (node, when) in self._document.rewards.items()}
        self._on_steps = {name: term for name, (term, when) in earned.items() if "steps" in when}
        self._at_rest = substitution({x: each.initial for x, each in self._transients.items()})
        synchronisations = tuple(filter(None, self._synchronisations(composition, instances)))
        rewards = {name: self._now(term) if "exit" in when else 0 for name, (term, when) in earned.items()}
        initial, is_chain = self._now(chain("and", self._starts)), _IS_CHAIN[root["type"]]
        states, parameters = self._reading.states, self._reading.present
        system = System(states, synchronisations, initial, is_chain, labels, rewards, parameters)
        now = {name: value._replace(term=self._now(value.term)) for name, value in self._visible.items()}
        return system, replace(inner, variables=now)

    def _instances(self, elements: list[Object]) -> Iterator[_Instance]:
        automata: dict[str, Object] = {}
        for each in self._root.items_of("automata"):
            declare(automata, each.name(), each, "automaton")
        if not elements:
            raise self._root.error("the system has no automaton")
        for element in elements:
            if element.field("automaton", str) not in automata:
                raise unknown("automaton", element["automaton"], automata, element.name("automaton").place())
        used = [automata[element["automaton"]] for element in elements]
        owners = Counter(x.field("name", str) for each in used for x in each.items_of("variables"))
        copies, seen, outer = Counter(each["name"] for each in used), Counter[str](), self._global
        for automaton in used:
            seen[name := automaton["name"]] += 1
            name += f"_{seen[name]}" * (copies[name] > 1)
            names = ChainMap(_functions(automaton, {}), outer.names)  # type: ignore[arg-type]
            scope, locations = Scope(names, outer.reading, dict(outer.variables)), dict[str, int]()
            for each in automaton.items_of("locations"):
                declare(locations, each.name(), len(locations), "location")
            location = 0
            if len(locations) > 1:
                low, high = (automaton.node("literal", end, "int") for end in (0, len(locations) - 1))
                declared = Declaration(automaton.name(), "int", low, high, None)
                value = scope.variable(declared, f"{name}_location")
                declare(self._visible, automaton.node("name", f"{name}_location"), value, "variable")
                location = value.term
            ambiguous = (x for x in owners if owners[x] > 1 or x in outer.variables)
            self._declare(automaton, scope, {x: f"{name}_{x}" for x in ambiguous})
            yield _Instance(name, automaton, scope, locations, location)

    def _declare(self, holder: Object, scope: Scope, longer: dict[str, str]) -> None:
        """Add an object's variables to its scope. Those whose names would be ambiguous get `longer` ones."""
        own: dict[str, Typed] = {}
        for each in holder.items_of("variables"):
            base, low, high = each.type()
            declared = Declaration(each.name(), base, low, high, each.optional("initial-value"))
            name = longer.get(each["name"], each["name"])
            if each.field("transient", bool, False):
                value = Typed(atom("state", name, "bool" if base == "bool" else "number"), base)
                initial = scope.typed(each.expression("initial-value"), base).term
                self._transients[value.term] = _Transient(initial, [])
            elif base == "real":
                raise each.error(f"'{name}' is real, which only a transient variable can be")
            elif declared.initial is None and base == "int" and not (low and high):
                raise each.error(f"'{name}' needs an initial value, or both bounds")
            else:
                value = scope.variable(declared, name)
            declare(self._visible, each.node("name", name), value, "variable")
            declare(own, declared.name, value, "variable")
        scope.variables = {**scope.variables, **own}

    def _locate(self, instance: _Instance) -> None:
        """Note where an automaton starts, and what its locations give to transient variables."""
        automaton, scope, here = instance.automaton, instance.scope, instance.location
        first = [instance.at(automaton, name) for name in automaton.field("initial-locations", list)]
        self._starts.append(chain("or", (relation("==", here, number) for number in first)))
        self._starts.append(scope.condition(automaton.wrapped("restrict-initial", True)))
        for number, location in enumerate(automaton["locations"] if instance.locations else ()):
            if "time-progress" in location:
                raise location.error(refusal("invariant"))
            for each in location.items_of("transient-values"):
                target, value = self._assignment(each, scope)
                if target.atom not in self._transients or not self._reads(value).isdisjoint(self._transients):
                    raise each.error("a location sets transient variables only, and does not read them")
                self._transients[target.atom].cases.extend([relation("==", here, number), value])

    def _assignment(self, given: Object, scope: Scope) -> tuple[_Target, Any]:
        if type(given.field("ref")) is Object:
            raise given.error("arrays are not supported")
        if (variable := scope.variables.get(given.field("ref", str))) is None:
            raise unknown("variable", given["ref"], scope.variables, given.name("ref").place())
        node, is_reward = given.expression("value"), variable.type == "real"
        value = scope.number(node) if is_reward else scope.closed(node, variable.type)
        return _Target(given.field("index", int, 0), variable.term), value

    def _edges(self, instance: _Instance, inputs: Sequence[str]) -> dict[str | None, list[Command]]:
        """An automaton's edges by their action. An input that no edge takes leaves it as it is."""
        found: dict[str | None, list[Command]] = {action: [] for action in inputs}
        scope, here = instance.scope, instance.location
        for number, edge in enumerate(instance.automaton.items_of("edges"), 1):
            limits.check("reading the model")
            if "rate" in edge:
                raise edge.error(refusal("rate"))
            source, outcomes = instance.at(edge, edge.field("location")), []
            guard = chain("and", [relation("==", here, source), scope.condition(edge.wrapped("guard", True))])
            for each in edge.items_of("destinations"):
                assignments: dict[Any, Any] = {}
                for given in (*edge.items_of("assignments"), *each.items_of("assignments")):
                    target, value = self._assignment(given, scope)
                    if target in assignments:
                        raise given.error(f"'{target.tag}' is assigned twice at one level")
                    assignments[target] = value
                if (destination := instance.at(each, each.field("location"))) != source:
                    assignments[_Target(0, here)] = destination
                outcomes.append(Outcome(self._now(scope.number(each.wrapped("probability", 1))), assignments))
            if not outcomes:
                raise edge.error("an edge needs a destination")
            name, place = f"{instance.name}.{number}", edge.node("edge").place
            command = Command(self._now(guard), tuple(outcomes), name, place)
            found.setdefault(edge.field("action", str, None), []).append(command)
        for action in inputs:
            otherwise = relation("not", chain("or", (command.guard for command in found[action])))
            found[action].append(Command(otherwise, (Outcome(1, {}),), f"{instance.name}.0"))
        return found

    def _synchronisations(self, composition: Object, instances: list[_Instance]) -> Iterator[Any]:
        """Each Synchronisation, or None for one that can never happen."""
        elements, vectors = composition["elements"], composition.items_of("syncs")
        edges = [self._edges(each, x.items_of("input-enable", str)) for each, x in zip(instances, elements)]
        for own in edges:
            for action, commands in own.items():
                if action is None:
                    yield from (self._synchronised("", [[command]]) for command in commands)
                elif not vectors and len(edges) == 1:
                    yield self._synchronised(action, [commands])
        actions = [each.field("name", str) for each in self._root.items_of("actions")]
        for vector in vectors:
            taken = vector.field("synchronise", list)
            if len(taken) != len(edges) or all(action is None for action in taken):
                raise vector.error(
                    f"expected an action or null for each of the {len(edges)} automata, not all null"
                )
            for action in taken:
                if action is not None and action not in actions:
                    raise unknown("action", action, actions, vector.node("vector").place())
            groups = [own.get(action, []) for own, action in zip(edges, taken) if action is not None]
            label = "" if vector.get("result") is None else vector.field("result", str)
            yield self._synchronised(label or next(x for x in taken if x is not None), groups)

    def _synchronised(self, label: str, groups: Sequence[Sequence[Command]]) -> Synchronisation | None:
        if groups[1:]:
            effects = list(map(self._effects, groups))
            groups = self._overlaps.regrouped(groups, lambda i, j: effects[i].interacts(effects[j]))
        groups = [
            [replace(c, outcomes=tuple(map(self._resolved, c.outcomes))) for c in own] for own in groups
        ]
        rewards = {name: rest for name, term in self._on_steps.items() if (rest := self._at_rest(term)) != 0}
        return self._overlaps.synchronisation(label, groups, rewards)

    def _effects(self, edges: Sequence[Command]) -> _Effects:
        items: list[Any] = [
            item for edge in edges for each in edge.outcomes for item in each.assignments.items()
        ]
        items.sort(key=lambda item: item[0].level)
        writes = {target.atom: target.level for target, _ in reversed(items)}
        reads = {x: target.level for target, value in items for x in self._reads(value)}
        return _Effects(
            writes, reads, {x for x, term in self._on_steps.items() if self._reads(term) & writes.keys()}
        )

    def _resolved(self, outcome: Outcome) -> Outcome:
        """An outcome whose assignments all read the old state, and whose transient values have become rewards."""
        values: dict[Term, Any] = {}
        assignments: dict[Any, Any] = dict(outcome.assignments)
        for level in sorted({target.level for target in assignments}):
            so_far = substitution(dict(values)) if values else lambda term: term
            values |= {x.atom: so_far(term) for x, term in assignments.items() if x.level == level}
        if self._transients:
            values = {x: self._now(term) for x, term in values.items()}
        rewards = {}
        if passed := {x: values.pop(x) for x in list(values) if x in self._transients}:
            after = substitution(passed)
            for name, term in self._on_steps.items():
                if not self._reads(term).isdisjoint(passed):
                    rewards[name] = self._at_rest(chain("+", [after(term), chain("*", [term, -1])]))
        return Outcome(outcome.probability, {x: term for x, term in values.items() if term is not x}, rewards)


def _functions(holder: Object, names: dict[str, Any]) -> dict[str, Any]:
    for each in holder.items_of("functions"):
        parameters: dict[str, str] = {}
        for parameter in each.items_of("parameters"):
            declare(parameters, parameter.name(), parameter.type()[0], "parameter")
        declare(names, each.name(), Function(each.type()[0], parameters, each.expression("body")), "name")
    return names
