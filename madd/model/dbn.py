"""Small Bayesian networks of diagrams: what an action does, and how the first state comes about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from madd.base.variables import Role, Variable
from madd.meta import computed_table
from madd.meta.diagram import Diagram, combine, reduce
from madd.meta.numbers import divide
from madd.meta.order import by_rank
from madd.model.distribution import Distribution
from madd.runtime.errors import InputError, naming

Tables = Mapping[Variable, Diagram]  # for each variable its CPT: a diagram whose values are Distributions


@cache
def auxiliary_variable(number: int, arity: int) -> Variable:
    """The auxiliary variable with this number in a network, if that has `arity` values."""
    return Variable(f"#{number}/{arity}", range(arity), number, Role.AUXILIARY)


def primed(variable: Variable) -> Variable:
    """A state variable's next value, for CPTs that are given to `DBN.of` to test."""
    return Variable(f"{variable}'", variable.values, variable.number, Role.NEXT)


def is_auxiliary(variable: Variable) -> bool:
    return variable.role is Role.AUXILIARY


def unchanged(variable: Variable) -> Diagram:
    """The CPT of a variable that keeps its value."""
    return Diagram.table(variable, list(Distribution.certain(0).moved(zip(range(variable.arity)))))


def is_unchanged(variable: Variable, table: Diagram) -> bool:
    if variable.arity == 1:
        return True
    return (
        table.variables == (variable,)
        and len(table.values) == variable.arity
        and all(each.is_certain for each in table.values)
        and table == unchanged(variable)
    )


def is_add(given: object) -> bool:
    return hasattr(given, "manager")  # importing the class would load CUDD


def are_diagrams(given: Iterable[object]) -> bool:
    return {Diagram}.issuperset(map(type, given))


def rebound(diagram: Diagram, variables: Mapping[Any, Variable]) -> Diagram:
    """The diagram over other variables, which may rank otherwise and list the same values in another order."""
    pairs = ((x, variables[x.name]) for x in diagram.variables if x.name in variables)
    return diagram.compose({x: Diagram.table(y, [x.position(value) for value in y.values]) for x, y in pairs})


def from_add(given: Any, variables: Iterable[Variable]) -> Diagram:
    """A Diagram as it is. An ADD gets exact numbers, and these variables in place of those of their names."""
    if not is_add(given):
        return given
    diagram = Diagram.from_add(given)
    own = {x.name: x for x in (*map(given.manager.lookup, given.manager.order), *variables)}
    # A manager knows no roles: its user writes x' for the next value of x.
    unprimed = [Variable(x[:-1], x.values, x.number) for x in diagram.variables if x.endswith("'")]
    own |= {f"{x}'": primed(x) for x in (*unprimed, *own.values())}
    return rebound(diagram, own)


def _tables(given: Tables, variables: Sequence[Variable]) -> Tables:
    """An ADD for x gives the probability of each value of x', or that a Boolean x becomes true."""

    def table(x: Variable, add: Any) -> Diagram:
        with naming(f"the table of '{x}'"):
            chances = from_add(add, variables)
            if x.is_boolean and primed(x) not in chances.variables:
                return chances.map(Distribution.bernoulli)
            return along(primed(x), chances, lambda column: Distribution.checked(enumerate(column)))

    return {x: table(x, each) if is_add(each) else each for x, each in given.items()}


@dataclass(frozen=True)
class DBN:
    """A dynamic Bayesian network: a distribution over next states, for each state.

    A conditional probability table (CPT) is a diagram whose values are `Distribution`s over one variable.

    - `effects`: the CPT of each state variable that may change; they take their next values independently
    - `draws`: the CPT of each auxiliary variable; these are sampled first, in order, and so carry correlated outcomes

    A CPT may test state variables, which have their old values, and earlier auxiliary ones. `DBN.of` sets those up.
    """

    effects: Tables = field(default_factory=dict)
    draws: Tables = field(default_factory=dict)
    # Whether it was given ADDs, whose variables rank as in their manager until a model takes the network.
    has_adds: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if are_diagrams((*self.effects.values(), *self.draws.values())):
            return
        variables = [*self.effects, *self.draws]
        vars(self).update(
            effects=_tables(self.effects, variables), draws=_tables(self.draws, variables), has_adds=True
        )

    @classmethod
    def of(cls, effects: Tables, auxiliary: Tables | None = None) -> "DBN":
        """The network with the CPTs `effects`, which may test next values and the variables of the CPTs `auxiliary`.

        There must be no cycle. A parent that is certain, or has one child, is folded into its children; the others
        stay auxiliary.
        """
        given = cls(effects, auxiliary or {})
        effects, hidden = dict(given.effects), dict(given.draws)
        tested = {x for table in (*effects.values(), *hidden.values()) for x in table.variables}
        for name in sorted(x for x in tested if x.role is Role.NEXT and x not in hidden):
            variable = Variable(name[:-1], name.values, name.number)
            hidden[name] = effects[variable] if variable in effects else unchanged(variable)
            effects[variable] = unchanged(name)
        if hidden:
            effects, hidden = _fold(effects, hidden)
        names = {old: auxiliary_variable(number, old.arity) for number, old in enumerate(hidden)}
        return cls(
            {x: t.rename(names) if names else t for x, t in effects.items() if not is_unchanged(x, t)},
            {names[x]: table.rename(names) for x, table in hidden.items()},
            given.has_adds,
        )

    @classmethod
    def certain(cls, state: Mapping[Variable, Any]) -> "DBN":
        """The network that gives the variables of a `state` their values in it."""
        return cls({x: _certainly(x.position(value)) for x, value in state.items()})

    @classmethod
    def uniform(cls, variables: Iterable[Variable]) -> "DBN":
        """The network that gives these variables any of their values, all equally likely."""
        return cls({x: Diagram.constant(Distribution.uniform(x.arity)) for x in variables})

    @classmethod
    def from_weights(cls, variables: Sequence[Variable], factors: Iterable[Diagram]) -> tuple["DBN", Any]:
        """The network that sets `variables` in proportion to the product of the `factors`, and that one's total."""
        buckets: dict[Variable | None, list[Diagram]] = {}

        def put(factor: Diagram) -> None:
            buckets.setdefault(factor.variables[-1] if factor.variables else None, []).append(factor)

        for factor in (from_add(each, variables) for each in factors):
            if any(weight < 0 for weight in factor.values):
                raise InputError("expected weights of zero or more, found a negative one")
            put(factor)
        names = {x: primed(x) for x in variables}
        effects = {}
        for variable in sorted(variables, key=by_rank, reverse=True):
            joint = reduce("*", buckets.get(variable, ()), 1)
            effects[variable] = along(variable, joint, _proportional).rename(names)
            put(joint.sum_out(variable))
        total = reduce("*", buckets.get(None, ()), 1).values[0]
        if not total:
            raise InputError("no state has a positive probability")
        return cls.of({x: effects[x] for x in variables}), total

    def expectation(self, diagram: Diagram) -> Diagram:
        """The expected value, in each state, of a numeric diagram that may also test the auxiliary variables."""
        return summed_out(from_add(diagram, list(self.cpts)), self.draws.items(), mean)

    @property
    def cpts(self) -> Tables:
        """All CPTs by their variables, in an order in which they can be sampled."""
        return {**self.draws, **self.effects}

    def map(self, function: Callable[[Diagram], Diagram]) -> "DBN":
        """The network with the function applied to every CPT."""
        return DBN(
            {x: function(table) for x, table in self.effects.items()},
            {x: function(table) for x, table in self.draws.items()},
        )


def mean(distribution: Distribution, values: Sequence[Any]) -> Any:
    """The expectation of `values[i]` when i has the distribution."""
    first = values[distribution.support[0]]
    if all(values[i] == first for i in distribution.support):
        return first
    return sum(p * values[i] for i, p in distribution.items())


def summed_out(
    diagram: Diagram,
    auxiliary: Iterable[tuple[Variable, Diagram]],
    mix: Callable[..., Any] = Distribution.mix,
) -> Diagram:
    """A diagram without some auxiliary variables, given with their CPTs. `mix` takes the mean of its values."""
    for variable, cpt in reversed(list(auxiliary)):
        if variable in diagram.variables:
            diagram = combine(mix, cpt, along(variable, diagram, tuple))
    return diagram


def along(variable: Variable, diagram: Diagram, function: Callable[[list[Any]], Any]) -> Diagram:
    """Eliminate a variable by a function of the list of the diagram's values along its domain."""
    shape, sources = computed_table.cofactors(diagram.shape, variable)
    columns = diagram.values[sources].T.tolist()
    return Diagram.of(shape, map(function, columns))


@cache
def _certainly(position: int) -> Diagram:
    return Diagram.constant(Distribution.certain(position))


def _proportional(weights: list[Any]) -> Distribution:
    total = sum(weights)
    return (
        Distribution((i, divide(w, total)) for i, w in enumerate(weights))
        if total
        else Distribution.certain(0)
    )


def _fold(effects: dict[Variable, Diagram], hidden: dict[Variable, Diagram]) -> tuple[Any, Any]:
    """Sum out the hidden variables that correlate nothing, and put the rest in an order of sampling."""
    try:
        parents = {x: [y for y in table.variables if y in hidden] for x, table in hidden.items()}
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InputError(
            f"these variables depend on each other in a cycle: {', '.join(error.args[1])}"
        ) from None
    tables = effects | hidden
    children: dict[Variable, list[Variable]] = {x: [] for x in hidden}
    for child, table in tables.items():
        for parent in table.variables:
            if parent in hidden:
                children[parent].append(child)

    def absorb(parent: Variable, takers: list[Variable]) -> None:
        table = tables.pop(parent)
        for child in takers:
            tables[child] = summed_out(tables[child], [(parent, table)])
        for grandparent in table.variables:
            if grandparent in hidden:
                children[grandparent].extend(takers)

    def users(parent: Variable) -> list[Variable]:
        return [x for x in dict.fromkeys(children[parent]) if x in tables and parent in tables[x].variables]

    for parent in order:
        if all(each.is_certain for each in tables[parent].values):
            absorb(parent, users(parent))
    for parent in reversed(order):
        if parent in tables and len(takers := users(parent)) <= 1:
            absorb(parent, takers)
    return {x: tables[x] for x in effects}, {x: tables[x] for x in order if x in tables}
