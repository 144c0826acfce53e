"""A model as a SPUDD file, in the grammar of SPUDD 3.6.2.

SPUDD has no preconditions, endings or draws. Where an action is not allowed, it changes nothing and pays a
penalty that no optimal policy would. An added action `stop` is allowed just where an episode has ended. A
draw is a further variable, whose next value the other tables test; SPUDD sums next values out in the order of
their declaration, so it comes after those. Nor has SPUDD fractions: probabilities are weights that it rescales.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from madd.base.variables import Variable, spell
from madd.formats.spudd.initial import TREES
from madd.formats.writing import Definitions, Export, Names, comment, in_full, scale_of
from madd.meta.diagram import Diagram
from madd.meta.numbers import MAX_DIGITS, Number, divide, exact, rounded_to, show
from madd.meta.order import by_rank
from madd.model.dbn import DBN, is_auxiliary
from madd.model.distribution import Distribution
from madd.model.mdp import Action
from madd.model.problem import Problem
from madd.runtime.errors import InputError

_KEYWORDS = (
    "variables action endaction dd enddd cost reward discount tolerance horizon init observations observe "
    "endobserve unnormalised unnormalized belief endbelief value debugon debugoff SAME"
)
_LONGEST = 52  # characters of a name; SPUDD copies it, with what is added, into 64
_DENSE = 8  # values; a variable with more lists only those that are possible
ZERO, ONE = "(0)", "(1)"


def write(problem: Problem) -> Export:
    if problem.objective == "goal-cost" and problem.reward_range[1] >= 0:
        raise InputError(
            "SPUDD cannot demand that the goal be reached when some steps may cost nothing; write PRISM, "
            "or choose another objective"
        )
    return _Writer(problem).export()


def _names() -> Names:
    return Names(_KEYWORDS.split(), _LONGEST)


def _scale(distributions: Iterable[Distribution]) -> Number:
    """A factor that makes finite decimals of the probabilities, and leaves them below 1000."""
    scale = scale_of(p for each in distributions for p in each.probabilities)
    return divide(scale, 10 ** max(in_full(scale).adjusted() - 2, 0))


def _joined(symbol: str, neutral: str, parts: Iterable[str]) -> str:
    kept = [part for part in parts if part != neutral]
    return f"[{symbol} {' '.join(kept)}]" if len(kept) > 1 else [*kept, neutral][0]


def _sum(*parts: str) -> str:
    return _joined("+", ZERO, parts)


def _product(*parts: str) -> str:
    return ZERO if ZERO in parts else _joined("*", ONE, parts)


class _Writer:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._mdp = problem, (mdp := problem.mdp)
        networks = [*(action.transition for action in mdp.actions), *([mdp.initial] if mdp.initial else [])]
        self._draws = sorted({x for network in networks for x in network.draws}, key=by_rank)
        # The goal's reward is paid once, by `stop`, which then sets a flag.
        has_prize = mdp.goal is not None and mdp.goal_reward != 0
        self._paid = [Variable("#paid", number=len(mdp.variables))] * has_prize
        # SPUDD wants a variable, and two values for each.
        variables = [x for x in (*mdp.variables, *self._paid, *self._draws[::-1]) if x.arity > 1]
        self._variables = variables or [Variable("unused")]
        self._rounded: Number | None = None  # the first number that the file does not hold exactly
        names = _names()
        self._name = {x: names.new(f"draw{x}" if is_auxiliary(x) else x) for x in self._variables}
        self._values = {x: list(map(_names().new, map(spell, x.values))) for x in self._variables}
        self._sparse = {x for x in self._variables if x.arity > _DENSE and self._is_unmistakable(x)}
        for x in self._sparse:
            for value in self._values[x]:
                names.new(self._name[x] + value)
        self._trees = Definitions(names, "({})", lambda x, children: self._test(x, children, is_auxiliary(x)))
        self._function = cache(lambda diagram: self._trees.write(diagram, self._number))
        self._table = cache(lambda x, table: self._trees.write(table, partial(self._distribution, x)))

    def _numeral(self, value: Number) -> str:
        """Digits without an exponent: all of them if they end, else more than a double holds."""
        if scale_of([value]) > 1 or len(text := f"{in_full(value):f}") > MAX_DIGITS:
            self._rounded = self._rounded or value
            return f"{rounded_to(20, exact(value)):f}"
        return text

    def _number(self, value: Number) -> str:
        return f"({self._numeral(value)})"

    def _excess(self, actions: int) -> list[str]:
        """What is too large for the arrays of SPUDD 3.6.2."""
        sizes = {
            "bits of state": (sum((x.arity - 1).bit_length() for x in self._variables), 64),
            "values of a variable": (max(x.arity for x in self._variables), 1000),
            "actions": (actions, 256),
            "steps": (self._problem.horizon or 0, 2**31 - 1),
        }
        return [f"{most:,} {things}, not {size:,}" for things, (size, most) in sizes.items() if size > most]

    def _is_unmistakable(self, variable: Variable) -> bool:
        """Whether the predefined tree `xv`, for x becoming v, can be told from every other name."""
        own = self._name[variable]
        others = ["SAME", *(name for x, name in self._name.items() if x != variable)]
        return not any(name.startswith(own) or own.startswith(name) for name in others)

    def _test(self, x: Variable, children: Sequence[str], ahead: bool) -> str:
        branches = [f"({value} {child})" for value, child in zip(self._values[x], children)]
        prime = "'" * ahead
        return f"({self._name[x]}{prime} {' '.join(branches[::-1] if x.is_boolean else branches)})"

    def _distribution(self, x: Variable, distribution: Distribution) -> str:
        weights = self._weights(distribution, _scale([distribution]))
        if x in self._sparse:
            name, values = self._name[x], self._values[x]
            return _sum(*(_product(weight, f"({name}{values[i]})") for i, weight in weights.items()))
        return self._test(x, [weights.get(i, ZERO) for i in range(x.arity)], True)

    def _weights(self, distribution: Distribution, scale: Number) -> dict[int, str]:
        return {i: self._number(exact(p) * scale) for i, p in distribution.items()}

    def _not(self, condition: str) -> str:
        if condition in (ZERO, ONE):
            return ONE if condition == ZERO else ZERO
        return self._trees.share(_sum(ONE, _product(self._number(-1), condition)))

    def _all(self, *conditions: str) -> str:
        return self._trees.share(_product(*conditions))

    def _holds(self, condition: Iterable[Diagram]) -> str:
        return self._all(*map(self._function, condition))

    def export(self) -> Export:
        problem, mdp = self._problem, self._mdp
        paid = self._function(Diagram.indicator(self._paid[0])) if self._paid else ZERO
        goal = ZERO if mdp.goal is None else self._holds(mdp.goal)
        terminal = ZERO if mdp.terminal is None else self._holds([mdp.terminal])
        going = self._all(*map(self._not, (paid, goal, terminal)))
        applies = [self._holds(action.precondition) for action in mdp.actions]
        low, high = problem.first_bounds()
        if low >= 0 and not (problem.horizon is not None and mdp.final_reward):
            acting, ended = going, self._not(going)  # stopping early gains nothing, so dead ends need no test
            ended = ONE if ONE not in applies else ended
        else:
            acting = self._all(going, self._not(self._all(*map(self._not, applies))))
            ended = goal if problem.needs_goal else self._not(acting)
        payoff = _product(self._number(mdp.goal_reward), goal, self._not(paid))
        penalty = 1 if problem.is_total else math.ceil(high - low) + 1

        # SPUDD's reward is also the value at the horizon, so each cost takes back what a step does not earn.
        base = mdp.final_reward if problem.horizon is not None else mdp.reward if ended == ZERO else ()
        reward = [_product(acting, self._function(term)) for term in base]
        reward.append(ZERO if problem.horizon is None else payoff)
        lines, names = [], _names()
        excess = self._excess(len(mdp.actions) + (ended != ZERO))

        def add(action: Action, allowed: str, moves: str, earned: list[str]) -> None:
            lines.append(f"action {names.new(action.name)}")
            tables = {**action.transition.draws, **action.transition.effects}
            # A file that SPUDD cannot read anyway is spared an entry for each action and variable.
            for x in [x for x in tables if x in self._name] if excess else self._variables:
                if x not in tables:
                    lines.append(f"  {self._name[x]} (SAME{self._name[x]})")
                    continue
                tree = self._table(x, tables[x])
                if moves != ONE and not is_auxiliary(x):
                    tree = _sum(_product(moves, tree), _product(self._not(moves), f"(SAME{self._name[x]})"))
                lines.append(f"  {self._name[x]} {tree}")
            own, common = Counter(earned), Counter(reward)
            costs = list((common - own).elements())
            costs += (_product(self._number(-1), each) for each in (own - common).elements())
            cost = _sum(*costs, _product(self._number(penalty), self._not(allowed)))
            lines.extend([*[f"  cost {cost}"] * (cost != ZERO), "endaction"])

        # Tables that test the goal are large. They need not, if leaving a goal cannot make up for the penalty.
        tempting = problem.is_total and (problem.reward_range[1] > 0 or mdp.goal_reward < 0)
        movable = going if tempting else self._not(terminal)
        for action, condition in zip(mdp.actions, applies):
            allowed = self._all(going, condition)
            earned = [_product(allowed, self._function(term)) for term in (*mdp.reward, *action.reward)]
            add(action, allowed, self._all(movable, condition), earned)
        if ended != ZERO or not mdp.actions:
            stops = {x: Diagram.constant(Distribution.certain(1)) for x in self._paid}
            add(Action("stop", DBN(stops)), ended, ended, [payoff])
        initial = [] if mdp.initial is None else self._initial(mdp.initial)
        tolerance = self._numeral(mdp.query.tolerance or problem.tolerance)
        lines += [
            f"reward {_sum(*reward)}",
            f"discount {self._numeral(mdp.discount)}",
            f"tolerance {tolerance}" if problem.horizon is None else f"horizon {problem.horizon}",
        ]

        if (
            trees := len(self._trees.named) + len(initial) + sum(x.arity + 1 for x in self._variables)
        ) > 10**5:
            excess.append(f"100,000 named trees, not {trees:,}")
        notes = tuple(self._notes(excess))
        orders = {x: self._values[x][:: -1 if x.is_boolean else 1] for x in self._variables}
        text = [
            *map(comment, (f"{mdp.name}: {problem.objective}", *notes)),
            "(variables",
            *(f"  ({self._name[x]} {' '.join(values)})" for x, values in orders.items()),
            ")",
            "unnormalized",  # else SPUDD demands sums of exactly 1, in doubles
            *(f"dd {name} {tree} enddd" for tree, name in self._trees.named.items()),
            *initial,
            *lines,
        ]
        return Export("\n".join(text) + "\n", problem.sign, notes=notes)

    def _notes(self, excess: list[str]) -> Iterator[str]:
        """Where the file differs from the model."""
        problem, mdp = self._problem, self._mdp
        if excess:
            yield f"SPUDD 3.6.2 cannot read the file: it holds at most {'; '.join(excess)}"
        if mdp.initial is not None:
            yield f"SPUDD 3.6.2 solves all states; only madd reads the start, from the trees {TREES}*"
        if self._rounded is not None:
            yield f"SPUDD has no fractions, so numbers such as {show(self._rounded)} are rounded to 20 digits"
        if mdp.query.tolerance and problem.horizon is not None:
            yield "SPUDD takes a horizon or a tolerance, so the tolerance is left out"
        if fixed := [x for x in mdp.variables if x.arity == 1]:
            yield f"SPUDD has no variables with one value, so the file lacks {', '.join(fixed)}"
        if problem.sign < 0:
            yield f"SPUDD maximises reward, so the file's value is minus the {problem.objective}"
        if problem.is_total:
            yield "the file has no horizon and no discount, which other readers of SPUDD may not accept"
        if self._paid and mdp.initial is None:
            yield f"the model's values are those of the states where {self._name[self._paid[0]]} is false"

    def _initial(self, network: DBN) -> list[str]:
        """A tree for each variable's chances. At first, the draws' variables hold the initial draws."""
        tables = {**network.draws, **network.effects}
        leading = enumerate(network.draws, -len(network.draws))  # numbered so as to precede the model's own
        now = {x: Variable(f"{x} now", x.values, i) for i, x in leading if x.arity > 1}
        for x, present in now.items():
            self._name[present], self._values[present] = self._name[x], self._values[x]
        lines = []
        for x in self._variables:
            table = tables.get(x, Diagram.constant(Distribution.certain(0))).rename(now)
            tree = self._trees.write(table, partial(self._first_value, x, _scale(table.values)))
            lines.append(f"dd {TREES}{self._name[x]} {tree} enddd")
        return lines

    def _first_value(self, x: Variable, scale: Number, distribution: Distribution) -> str:
        weights = self._weights(distribution, scale)
        return self._test(x, [weights.get(i, ZERO) for i in range(x.arity)], False)
