"""From ground terms to diagrams."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from madd.base.variables import BOOLEAN, Variable
from madd.formats.rddl.terms import Term
from madd.formats.rddl.values import CHAINS, TESTS, Undefined, choose, expected, mixture, outcomes
from madd.mdp.distribution import Distribution
from madd.mdp.network import DRAW_RANK, along, is_draw
from madd.meta.diagram import Diagram, combine
from madd.meta.order import by_rank
from madd.runtime import limits


class Diagrams:
    """Gives each term its diagram, once, over the atoms' variables and one hidden variable per shared draw.

    `domains` holds the values of the atoms, from the root down. The diagrams' values are those of `values`.
    """

    def __init__(self, domains: Mapping[Term, Sequence[Any]]) -> None:
        self.variables: dict[Term, Variable] = {}
        self.hidden: dict[Variable, Diagram] = {}  # each with the diagram of its lotteries
        self._known: dict[Any, Diagram] = {}
        states = 0
        for number, (atom, values) in enumerate(domains.items()):
            # State variables are numbered, and action variables keep their places between them.
            rank = states if atom.operator == "state" else states - 1 / (number + 2)
            states += atom.operator == "state"
            self.variables[atom] = Variable(atom.tag.name, values, rank)

    def __call__(self, term: Any) -> Diagram:
        diagram = self._known.get(term)
        if diagram is None:
            diagram = self._known[term] = self._build(term) if type(term) is Term else Diagram.constant(term)
        return diagram

    def _build(self, term: Term) -> Diagram:
        limits.check("building diagrams")
        operator = term.operator
        if not term.parts:
            variable = self.variables[term]
            return Diagram.table(variable, (0, 1) if variable.values is BOOLEAN else variable.values)
        if operator == "shared":
            return self._draw(self(term.parts[0]))
        parts = [self(part) for part in term.parts]
        if operator == "if":
            result = parts.pop()
            while parts:
                then, test = parts.pop(), parts.pop()
                result = combine(choose, test, then, result)
            return result
        if operator in CHAINS:
            result = parts.pop()
            while parts:
                result = combine(CHAINS[operator][0], parts.pop(), result)
            return result
        return combine(term.tag.function if operator == "call" else TESTS[operator], *parts)

    def _draw(self, lotteries: Diagram) -> Diagram:
        values = possible(lotteries) or [0]
        variable = Variable(f"#hidden{len(self.hidden)}", values, DRAW_RANK + len(self.hidden))
        self.hidden[variable] = lotteries
        return combine(
            lambda lottery, value: lottery if type(lottery) is Undefined else value,
            lotteries.map(lambda lottery: lottery if type(lottery) is Undefined else 0),
            Diagram.table(variable, values),
        )

    def hidden_table(self, variable: Variable) -> Diagram:
        return table(variable, self.hidden[variable])

    def ancestors(self, diagrams: Iterable[Diagram]) -> list[Variable]:
        """The hidden variables that the diagrams depend on, parents first."""
        found: set[Variable] = set()
        stack = list(diagrams)
        while stack:
            new = {x for x in stack.pop().variables if is_draw(x)} - found
            found |= new
            stack.extend(self.hidden[x] for x in new)
        return sorted(found, key=by_rank)

    def marginal(self, diagram: Diagram) -> Diagram:
        """The diagram of lotteries in which the hidden variables are drawn afresh."""
        for variable in reversed(self.ancestors([diagram])):
            diagram = combine(
                lambda chances, parts: mixture((parts[i], p) for i, p in chances.items()),
                self.hidden_table(variable),
                along(variable, diagram, tuple),
            )
        return diagram

    def expectation(self, term: Any) -> Diagram:
        return self.marginal(self(term)).map(expected)


def possible(diagram: Diagram) -> list[Any]:
    """The defined values that a diagram of lotteries can come to."""
    found = (value for lottery in diagram.values.tolist() for value, _ in outcomes(lottery))
    return [value for value in dict.fromkeys(found) if type(value) is not Undefined]


def table(variable: Variable, lotteries: Diagram) -> Diagram:
    """A diagram of lotteries as one of distributions. Where it is undefined, it takes the first value."""
    positions = {value: i for i, value in enumerate(variable.values)}
    return lotteries.map(
        lambda lottery: Distribution((positions.get(value, 0), p) for value, p in outcomes(lottery))
    )
