"""A model in the PRISM language, with the property whose result is its value.

Each variable is a module, and the modules synchronise on actions, so independent effects are never
multiplied out. An action takes a stage for each auxiliary variable.
A discount is a chance that the episode goes on.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import groupby
from operator import methodcaller

from madd.base.variables import Variable, spell
from madd.formats.writing import Definitions, Export, Names, comment, in_full, scale_of
from madd.meta.diagram import Diagram
from madd.meta.numbers import Number, divide, exact, show
from madd.meta.order import by_rank
from madd.model.dbn import DBN, is_auxiliary
from madd.model.distribution import Distribution
from madd.model.mdp import Sum
from madd.model.problem import Problem
from madd.runtime.grouping import in_pairs

_KEYWORDS = (
    "A bool C ceil clock const ctmc ctmdp double dtmc E endinit endinvariant endmodule endobservables endplayer "
    "endrewards endsystem F false filter floor formula func G global I init int invariant label log ma max mdp min "
    "mod module nondeterministic observable observables of P player Pmax Pmin pomdp popta pow prob probabilistic "
    "pta R rate rewards Rmax Rmin round S smg stochastic system true U W X "
    # Storm evaluates expressions with ExprTk, which reserves these in any letter case.
    "abs acos acosh and asin asinh assert atan atan2 atanh avg break case clamp continue cos cosh cot csc default "
    "deg2grad deg2rad else epsilon equal erf erfc exp expm1 for frac grad2deg hypot iclamp if ilike in inf inrange "
    "like log10 log1p log2 logn mand mor mul nand ncdf nor not not_equal null or pi rad2deg repeat return root "
    "roundn sec sgn shl shr sin sinc sinh sqrt sum swap switch tan tanh trunc until var while xnor xor"
)
_OWN = "control stage steps ended idle going finish idling"
TRUE, FALSE = "true", "false"


def write(problem: Problem, is_opposite: bool = False) -> Export:
    """With `is_opposite`, the property of an objective with a goal asks for the worst policy."""
    return _Writer(problem).export(is_opposite)


def _number(value: Number) -> str:
    """Exactly. Integers have 32 bits in PRISM, so longer numbers are written as decimals."""
    value = exact(value)
    if max(abs(value.numerator), value.denominator) < 2**31:
        text = show(value)
    elif (scale := scale_of([value])) == 1:
        text = f"{in_full(value):e}"
    else:
        divisor = divide(scale, 10 ** in_full(scale).adjusted())  # from 1 to 10, so that doubles hold it
        text = f"{in_full(value * divisor):e}/{in_full(divisor):e}"
    return f"({text})" if text[0] == "-" or "/" in text else text


def _truth(value: object) -> str:
    return TRUE if value else FALSE


def _joined(symbol: str, neutral: str, parts: Iterable[str]) -> str:
    """In brackets that are balanced, so that a long list does not nest deeply."""
    kept = [part for part in parts if part != neutral]
    while len(kept) > 8:
        kept = [_joined(symbol, neutral, kept[i : i + 8]) for i in range(0, len(kept), 8)]
    return f"({f' {symbol} '.join(kept)})" if len(kept) > 1 else [*kept, neutral][0]


def _all(*parts: str) -> str:
    return FALSE if FALSE in parts else _joined("&", TRUE, parts)


def _any(*parts: str) -> str:
    return TRUE if TRUE in parts else _joined("|", FALSE, parts)


def _not(part: str) -> str:
    return _truth(part == FALSE) if part in (TRUE, FALSE) else f"(!{part})"


class _Writer:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._mdp = problem, (mdp := problem.mdp)
        self._step_bonus, self._end_bonus = self._bonuses()
        self._start: DBN | None = None
        if mdp.initial_state is None or self._end_bonus:
            self._start = mdp.initial or DBN.uniform(mdp.variables)
        networks = [*(action.transition for action in mdp.actions), self._start or DBN()]
        draws = sorted({x for network in networks for x in network.draws}, key=by_rank)
        self._variables = [*mdp.variables, *draws]
        self._names = Names([*_KEYWORDS.split(), *_OWN.split()])
        self._name = {x: self._names.new(f"draw{x}" if is_auxiliary(x) else x) for x in self._variables}
        self._formulas = Definitions(self._names, "{}", self._test)
        self._condition = cache(lambda diagram: self._formulas.write(diagram, _truth))
        self._function = cache(lambda diagram: self._formulas.write(diagram, _number))
        self._update = cache(self._updates)
        self._commands: dict[Variable | None, list[str]] = defaultdict(list)  # by module; None is control
        self._stages = 0
        # A bound on the property is far cheaper to check than a counter, but knows nothing of stages or ends.
        pays_at_end = problem.objective == "reward" and (bool(mdp.final_reward) or mdp.goal_reward != 0)
        self._counts = problem.horizon is not None and (bool(draws) or pays_at_end)

    def _bonuses(self) -> tuple[Number, Number]:
        """What to add to each step and to each ending, so that no reward on a cycle or after one is negative.

        Storm's solvers for unbounded properties rely on that. Every episode gains the second amount, which
        is taken back in a step before the start.
        """
        problem, prize = self._problem, self._mdp.goal_reward
        if problem.horizon is not None or problem.objective != "reward":
            return 0, 0
        if problem.is_total:
            return 0, max(prize, 0) if self._negated else 0
        share = 1 - self._mdp.discount
        step = math.ceil(max(0, -problem.reward_range[0], float(-prize * share)))
        return step, divide(step, share)

    def _value(self, x: Variable, position: int) -> str:
        return _truth(position) if x.is_boolean else str(position)

    def _test(self, x: Variable, children: Sequence[str]) -> str:
        name = self._name[x]
        if x.is_boolean:
            low, high = children
            if TRUE in children or FALSE in children:
                literal, other = (name, low) if high == TRUE else (_not(name), high)
                if TRUE in children:
                    return _any(literal, other)
                return _all(name, high) if low == FALSE else _all(_not(name), low)
            return f"({name} ? {high} : {low})"
        runs = [(next(run)[0], text) for text, run in groupby(enumerate(children), lambda pair: pair[1])]
        search = in_pairs(lambda low, high: (low[0], f"({name}<{high[0]} ? {low[1]} : {high[1]})"), runs)
        return search[1]

    def _updates(self, x: Variable, table: Diagram) -> str:
        """An update for the first outcome of whichever distribution applies, one for the second, and so on."""
        name, widest = self._name[x], max(len(each.support) for each in table.values)
        if x.is_boolean and widest > 1:
            # Both are written out, since 1-p in doubles loses a small probability.
            no, yes = (self._function(table.map(methodcaller("probability", i))) for i in (0, 1))
            return f"{yes}:({name}'=true) + {no}:({name}'=false)"
        updates = []
        for i in range(widest):
            chance = self._function(table.map(partial(_chance, i)))
            target = self._formulas.write(table.map(partial(_target, i)), partial(self._value, x))
            updates.append(f"{chance}:({name}'={target})")
        return " + ".join(updates)

    def _transition(self, wanted: str, guard: str, network: DBN, is_step: bool) -> str:
        """Add the commands of a network, and return the label of the first."""
        first = label = self._names.new(wanted)
        for x, table in network.draws.items():
            self._stages += 1
            self._commands[None].append(f"[{label}] {guard} -> (stage'={self._stages});")
            self._commands[x].append(f"[{label}] true -> {self._update(x, table)};")
            label, guard = self._names.new(first), f"stage={self._stages}"
        for x, table in network.effects.items():
            self._commands[x].append(f"[{label}] true -> {self._update(x, table)};")
        for x in network.draws:
            self._commands[x].append(f"[{label}] true -> ({self._name[x]}'=0);")
        update = "(stage'=0)" + f"&(steps'=min(steps+1,{self._problem.horizon}))" * (is_step and self._counts)
        if is_step and (self._idles or self._mdp.discount != 1):
            goes_on, ends = _number(self._mdp.discount), _number(1 - exact(self._mdp.discount))
            if self._idles:
                goes_on, ends = "(idle ? 0.5 : 1)", "(idle ? 0.5 : 0)"
            update = f"{goes_on}:{update} + {ends}:(stage'=0)&(ended'=true)"
        self._commands[None].append(f"[{label}] {guard} -> {update};")
        return first

    @property
    def _idles(self) -> bool:
        """Whether the total reward is checked as the least cost of ending, though idling for ever is free."""
        return self._negated and not self._problem.needs_goal and self._problem.reward_range[1] >= 0

    @property
    def _negated(self) -> bool:
        return self._problem.is_total and self._problem.first_bounds()[0] < 0

    def _is_free(self, earned: str, terms: Sum) -> str:
        """Whether a sum is zero but for the checker's rounding, which no term of it is taken for."""
        least = min((abs(x) for term in terms for x in term.values if x != 0), default=1)
        noise = min(1e-12, float(least) / 2)
        return f"({earned}<{noise!r} & {earned}>-{noise!r})"

    def _total(self, terms: Sum) -> str:
        return self._formulas.share(_joined("+", "0", map(self._function, terms)))

    def export(self, is_opposite: bool) -> Export:
        problem, mdp, share = self._problem, self._mdp, self._formulas.share
        goal = FALSE if mdp.goal is None else _all(*map(self._condition, mdp.goal))
        terminal = FALSE if mdp.terminal is None else self._condition(mdp.terminal)
        over = f"steps={problem.horizon}" if self._counts else FALSE
        ready, minus = "stage=0 & !ended", "-" * self._negated
        going = _all(ready, *map(_not, (goal, terminal, f"({over})" if self._counts else FALSE)))
        applies = [share(_all(*map(self._condition, action.precondition))) for action in mdp.actions]
        rewards, common = [], self._total(mdp.reward)
        if self._start is not None:
            self._stages = 1
            label = self._transition("start", "stage=1", self._start, False)
            rewards += [f"[{label}] true : {_number(-self._end_bonus)};"] * (self._end_bonus != 0)
        for action, condition in zip(mdp.actions, applies):
            earned = _joined("+", "0", (common, self._total(action.reward)))
            free = (
                f"(!idle | {self._is_free(earned, (*mdp.reward, *action.reward))})" if self._idles else TRUE
            )
            label = self._transition(action.name, _all("going", condition, free), action.transition, True)
            paid = _joined("+", "0", (earned, _number(self._step_bonus)))
            rewards += [f"[{label}] true : {minus}{paid};"] * (paid != "0")
        alive = share(_all(_not(terminal), _any(*applies)))
        control = self._commands[None]
        control.append(f"[finish] {_all(ready, _any(goal, over, _not(alive)))} -> (ended'=true);")
        control.append("[] ended -> true;")
        if self._idles:
            # Once idle, only free steps are allowed. Ending is then sure just if they can go on for ever.
            control.append("[idling] going & !idle -> (idle'=true);")
            rewards += [f"[idling] true : {_number(self._end_bonus)};"] * (self._end_bonus != 0)
        final = self._total(mdp.final_reward if self._counts else ())
        payoff = f"({goal} ? {_number(mdp.goal_reward)} : ({alive} ? {final} : 0))"
        bonus = _number(self._end_bonus)
        bonus = f"(idle ? 0 : {bonus})" if self._idles else bonus
        rewards.append(f"[finish] true : {_joined('+', '0', (f'({minus}{payoff})', bonus))};")

        query, sign = self._property(is_opposite), problem.sign * (-1 if self._negated else 1)
        notes = ["the model's value is minus the property's result"] * (sign < 0)
        if self._negated and problem.reward_range[1] > 0:
            notes.append(
                "steps may earn rewards of both signs, for which Storm guarantees no result and its sound "
                "methods often give a wrong one; a horizon or a discount avoids that"
            )
        if mdp.initial is None:
            notes.append("the model has no initial state, so the result is the mean over all states")
        declarations = [
            f"stage : [0..{max(self._stages, 1)}] init {int(self._start is not None)};",
            "ended : bool init false;",
        ]
        declarations += [f"steps : [0..{max(problem.horizon or 0, 1)}] init 0;"] * self._counts
        declarations += ["idle : bool init false;"] * self._idles
        text = [
            comment(f"{mdp.name}: {problem.objective}"),
            f"// Property: {query}",
            *map(comment, notes),
            "mdp",
            *(f"formula {name} = {body};" for body, name in self._formulas.named.items()),
            f"formula going = {going};",
            *_block("module control", [*declarations, *control], "endmodule"),
            *(line for x in self._variables for line in self._module(x)),
            f'label "goal" = {_all(ready, goal)};',
            'label "end" = ended;',
            *_block('rewards "value"', rewards, "endrewards"),
        ]
        return Export("\n".join(text) + "\n", sign, query, tuple(notes))

    def _property(self, is_opposite: bool) -> str:
        problem = self._problem
        bounded = problem.horizon is not None and not self._counts
        bound = f"<={(problem.horizon or 0) + (self._start is not None)}" * bounded
        if problem.objective == "goal-probability":
            return f'P{"min" if is_opposite else "max"}=? [F{bound} "goal"]'
        if self._negated:
            return f'R{"max" if is_opposite else "min"}=? [F "{"goal" if problem.needs_goal else "end"}"]'
        return f"Rmax=? [C{bound}]" if bounded or problem.is_total else 'Rmax=? [F "end"]'

    def _module(self, x: Variable) -> list[str]:
        name, start = self._name[x], self._mdp.initial_state or {}
        first = self._value(x, x.position(start[x]) if x in start else 0)
        lines = [f"{name} : {'bool' if x.is_boolean else f'[0..{max(x.arity - 1, 1)}]'} init {first};"]
        if not x.is_boolean and x.values != tuple(range(x.arity)):
            lines.insert(0, comment(f"{x}, from 0: {', '.join(map(spell, x.values))}"))
        return _block(
            f"module {self._names.new(f'{name}_module')}", [*lines, *self._commands[x]], "endmodule"
        )


def _chance(outcome: int, distribution: Distribution) -> Number:
    return distribution.probabilities[outcome] if outcome < len(distribution.support) else 0


def _target(outcome: int, distribution: Distribution) -> int:
    return distribution.support[outcome] if outcome < len(distribution.support) else 0


def _block(opening: str, lines: Iterable[str], closing: str) -> list[str]:
    return ["", opening, *(f"  {line}" for line in lines), closing]
