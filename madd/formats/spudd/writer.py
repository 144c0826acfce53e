"""A model as a SPUDD file, in the competitions' dialect.

SPUDD has no preconditions, endings or draws. Where an action is not allowed, it changes nothing and pays a
penalty that no optimal policy would. An added action `stop` is allowed just where an episode has ended. A
draw is a further variable, whose next value the other tables test.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, partial

from madd.base.variables import Variable, spell
from madd.formats.writing import Definitions, Export, Names, comment
from madd.mdp.distribution import Distribution
from madd.mdp.model import Action
from madd.mdp.network import Network, is_draw
from madd.mdp.problem import Problem
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number
from madd.meta.order import by_rank
from madd.runtime.errors import InputError

_KEYWORDS = (
    "variables action endaction dd enddd cost reward discount tolerance horizon init observations observe "
    "endobserve unnormalised unnormalized"
)
_DENSE = 8  # values; a variable with more lists only those that are possible
ZERO, ONE = "(0.0)", "(1.0)"


def write(problem: Problem) -> Export:
    if problem.objective == "goal-cost" and problem.reward_range[1] >= 0:
        raise InputError(
            "SPUDD cannot demand that the goal be reached when some steps may cost nothing; write PRISM, "
            "or choose another objective"
        )
    return _Writer(problem).export()


def _number(value: Number) -> str:
    return f"({float(value)!r})"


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
        self._paid = (
            [Variable("#paid", rank=len(mdp.variables))]
            if mdp.goal is not None and mdp.goal_reward != 0
            else []
        )
        self._variables = [*mdp.variables, *self._paid, *self._draws]
        names = Names(_KEYWORDS.split())
        self._name = {x: names.new(f"draw{x}" if is_draw(x) else x) for x in self._variables}
        self._values = {
            x: list(map(Names(digits_first=True).new, map(spell, x.values))) for x in self._variables
        }
        self._sparse = {x for x in self._variables if x.arity > _DENSE and self._is_unmistakable(x)}
        for x in self._sparse:
            for value in self._values[x]:
                names.new(self._name[x] + value)
        self._trees = Definitions(names, "({})", lambda x, children: self._test(x, children, is_draw(x)))
        self._function = cache(lambda diagram: self._trees.write(diagram, _number))
        self._table = cache(
            lambda x, table: self._trees.write(table, lambda each: self._distribution(x, each))
        )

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
        if x in self._sparse:
            name, values = self._name[x], self._values[x]
            return _sum(*(_product(_number(p), f"({name}{values[i]})") for i, p in distribution.items()))
        return self._test(x, self._chances(x, distribution), True)

    def _chances(self, x: Variable, distribution: Distribution) -> list[str]:
        given = dict(distribution.items())
        return [_number(given.get(i, 0)) for i in range(x.arity)]

    def _not(self, condition: str) -> str:
        if condition in (ZERO, ONE):
            return ONE if condition == ZERO else ZERO
        return self._trees.share(_sum(ONE, _product(_number(-1), condition)))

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
        payoff = _product(_number(mdp.goal_reward), goal, self._not(paid))
        penalty = 1 if problem.is_total else math.ceil(high - low) + 1

        # SPUDD's reward is also the value at the horizon, so each cost takes back what a step does not earn.
        base = mdp.final_reward if problem.horizon is not None else mdp.reward if ended == ZERO else ()
        reward = [_product(acting, self._function(term)) for term in base]
        reward.append(ZERO if problem.horizon is None else payoff)
        lines, names = [], Names(_KEYWORDS.split())

        def add(action: Action, allowed: str, moves: str, earned: list[str]) -> None:
            lines.append(f"action {names.new(action.name)}")
            for x, table in (*action.transition.draws.items(), *action.transition.effects.items()):
                tree = self._table(x, table)
                if moves != ONE and not is_draw(x):
                    tree = _sum(_product(moves, tree), _product(self._not(moves), f"(SAME{self._name[x]})"))
                lines.append(f"  {self._name[x]} {tree}")
            own, common = Counter(earned), Counter(reward)
            costs = [
                *(common - own).elements(),
                *(_product(_number(-1), each) for each in (own - common).elements()),
            ]
            cost = _sum(*costs, _product(_number(penalty), self._not(allowed)))
            lines.extend([*[f"  cost {cost}"] * (cost != ZERO), "endaction"])

        # Tables that test the goal are large. They need not, if leaving a goal cannot make up for the penalty.
        tempting = problem.is_total and (problem.reward_range[1] > 0 or mdp.goal_reward < 0)
        movable = going if tempting else self._not(terminal)
        for action, condition in zip(mdp.actions, applies):
            allowed = self._all(going, condition)
            add(
                action,
                allowed,
                self._all(movable, condition),
                [_product(allowed, self._function(term)) for term in (*mdp.reward, *action.reward)],
            )
        if ended != ZERO or not mdp.actions:
            stops = {x: Diagram.constant(Distribution.certain(1)) for x in self._paid}
            add(Action("stop", Network(stops)), ended, ended, [payoff])
        initial = [] if mdp.initial is None else [f"init {self._initial()}"]

        notes = []
        if problem.sign < 0:
            notes.append(f"SPUDD maximises reward, so the file's value is minus the {problem.objective}")
        if problem.is_total:
            notes.append(
                "the file has no horizon and no discount, which other readers of SPUDD may not accept"
            )
        if self._paid and mdp.initial is None:
            notes.append(
                f"the model's values are those of the states where {self._name[self._paid[0]]} is false"
            )
        declarations = (
            f"  ({self._name[x]} {' '.join(self._values[x][::-1] if x.is_boolean else self._values[x])})"
            for x in self._variables
        )
        text = [
            *map(comment, (f"{mdp.name}: {problem.objective}", *notes)),
            "(variables",
            *declarations,
            ")",
            *(f"dd {name} {tree} enddd" for tree, name in self._trees.named.items()),
            *initial,
            *lines,
            f"reward {_sum(*reward)}",
            f"discount {problem.discount!r}",
            f"tolerance {problem.tolerance!r}" if problem.horizon is None else f"horizon {problem.horizon}",
        ]
        return Export("\n".join(text) + "\n", problem.sign, notes=tuple(notes))

    def _initial(self) -> str:
        """A product of each variable's chances. At first, the draws' variables hold the initial draws."""
        assert self._mdp.initial is not None
        tables = {**self._mdp.initial.draws, **self._mdp.initial.effects}
        now = {x: Variable(f"{x} now", x.values, -1 / x.rank) for x in self._mdp.initial.draws}
        for x, present in now.items():
            self._name[present], self._values[present] = self._name[x], self._values[x]
        factors = []
        for x in self._variables:
            table = tables.get(x, Diagram.constant(Distribution.certain(0))).rename(now)
            factors.append(self._trees.write(table, partial(self._first_value, x)))
        return _product(*factors)

    def _first_value(self, x: Variable, distribution: Distribution) -> str:
        return self._test(x, self._chances(x, distribution), False)
