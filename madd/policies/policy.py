"""Policies and value functions, queried by the names of variables and actions."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from madd.base.documents import Document, Format, read_any
from madd.base.structure import Indices
from madd.base.variables import Variable
from madd.meta.circuit import Vector
from madd.meta.diagram import Diagram
from madd.meta.rows import from_rows
from madd.model.controls import Controls, no_actions
from madd.model.functions import NO_ACTION, StateFunction
from madd.model.mdp import MDP, Action
from madd.model.states import State, all_states, count_states, row_of, state_of
from madd.policies import storage
from madd.policies.covering import Covering
from madd.policies.rules import Rule, as_rules, as_table, paths_of
from madd.policies.tables import Stepwise, bearing, solved_states
from madd.runtime import files, limits, progress
from madd.runtime.errors import InputError, unknown
from madd.runtime.results import plain
from madd.runtime.text import counted
from madd.runtime.work import SECOND, attempt

if TYPE_CHECKING:
    from madd.policies.lookahead.choosing import Lookahead

_CELLS = 2**24  # pairs of a state and an action, or a variable, that are looked at in one go
_COVERING = 3 * SECOND
_MAX_LISTED = 2**16  # states, for which a policy that looks ahead has a diagram


class ValueFunction(Stepwise):
    """What each state is worth, under the objective that was solved."""

    name = "value"  # in tables and figures

    def __call__(self, state: State, step: int = 0) -> float:
        """The value of a `state`, which maps variables' names to values, after `step` steps."""
        return self._number(state, step)

    def diagram(self, step: int = 0) -> Diagram:
        """The values after `step` steps as a diagram, which holds None for states that were not solved."""
        return self.at_step(step).diagram()

    def to_numpy(self, *axes: Any, at: Mapping[Any, Any] | None = None, step: int = 0) -> Vector:
        """The values after `step` steps, with an axis for each variable, and NaN for states that were not solved.

        `axes` picks and orders the variables. `at` gives values to the others.
        """
        return self.numbers(*axes, at=at, step=step)

    def to_json(self) -> Document:
        """The `horizon`, and as `table` a list for each of the `columns`. Infinite values are text."""
        return {"horizon": self.horizon, "table": plain(self.columns())}

    def _cells(self, states: Indices, step: int) -> dict[str, Any]:
        return {self.name: self.at_step(step).at(states)}

    def __repr__(self) -> str:
        return f"ValueFunction({counted(len(self.variables), 'variable')}, horizon {self.horizon})"


class Policy(Stepwise):
    """Which action to take in each state, and under a horizon at each step."""

    # From rows of states in which it acts, and a step, to whether each action is as good as the best.
    ties: Callable[[Indices, int], Vector] | None = None

    def __init__(
        self,
        variables: Sequence[Variable],
        actions: Sequence[str] | Controls,
        horizon: int | None,
        at_step: Callable[[int], StateFunction],
    ) -> None:
        """`at_step(step)` gives each state's action as its number in `actions`, or NO_ACTION.

        Joint actions that are too many to number are given as Controls, and each is then a row of their values.
        """
        super().__init__(variables, horizon, at_step)
        self.controls = actions if isinstance(actions, Controls) else None
        self.actions = () if isinstance(actions, Controls) else tuple(actions)

    @staticmethod
    def computed(mdp: MDP, choose: Callable[[State, int], str | None]) -> "Policy":
        """The policy for `mdp` that calls `choose(state, step)` for an action's name whenever it is asked."""
        terms, controls = mdp.description, None
        if terms and terms.controls and not mdp.is_listable(SECOND):
            controls = terms.control_variables
        at_step = partial(_OnDemand, mdp.variables, partial(answers_of, choose, mdp, controls))
        return Policy(mdp.variables, controls or mdp.action_names, mdp.horizon, at_step)

    @staticmethod
    def load(path: files.PathLike) -> "Policy":
        """The policy in the JSON file at `path`, which `save` wrote. It needs no model."""
        from madd.policies.lookahead import storage as lookahead

        kinds: dict[Format, Callable[..., Policy]] = {
            storage.FORMAT: lambda *given: Policy(*storage.parts(*given)),
            lookahead.FORMAT: lambda *given: LookaheadPolicy(*lookahead.parts(*given)),
        }
        return read_any(path, kinds)

    @property
    def _last_step(self) -> int | None:
        return None if self.horizon is None else self.horizon - 1

    def __call__(self, state: State, step: int = 0) -> str | None:
        """The name of the action to take in a `state` after `step` steps, or None if the episode has ended there."""
        if self.controls:
            return self.controls.name(self.at_step(step).at(row_of(self.variables, state)[None, :])[0])
        return self._name(self._number(state, step))

    def listable(self, step: int) -> StateFunction:
        """The actions' numbers after `step` steps. Joint actions that are not numbered are refused."""
        if self.controls:
            raise InputError(
                "this policy works out each joint action when asked, so it has no diagram or rules"
            )
        return self.at_step(step)

    def diagram(self, step: int = 0) -> Diagram:
        """The actions' names after `step` steps as a diagram, with None where states ended or were not solved."""
        return self.listable(step).diagram().map(self._name)

    def to_numpy(self, *axes: Any, at: Mapping[Any, Any] | None = None, step: int = 0) -> Vector:
        """The actions' names after `step` steps, with an axis for each variable, and None where there is no action.

        `axes` picks and orders the variables. `at` gives values to the others.
        """
        return self._names(self.numbers(*axes, at=at, step=step))

    def _name(self, number: Any) -> str | None:
        return None if number is None or number == NO_ACTION else self.actions[int(number)]

    def _names(self, numbers: Vector) -> Vector:
        return np.array([*self.actions, None], object)[np.nan_to_num(numbers, nan=NO_ACTION).astype(int), ...]

    def best(self, states: Indices, step: int = 0) -> Vector:
        """For `states` as rows of value indices, whether each action is the policy's at this `step` or ties with it."""
        limits.reserve(32 * len(states) * len(self.actions), "looking for ties")
        numbers = self.listable(step).at(states)
        acting, best = np.flatnonzero(numbers >= 0), np.zeros((len(states), len(self.actions)), bool)
        if self.ties and len(acting):
            best[acting] = self.ties(states[acting], step)
        best[acting, numbers[acting].astype(int)] = True
        return best

    def best_actions(self, state: State, step: int = 0) -> list[str]:
        """The name of the policy's action in a `state` after `step` steps, and then of those that tie with it."""
        if (own := self(state, step)) is None or not self.ties:
            return [] if own is None else [own]
        return [own, *self._others(self.best(row_of(self.variables, state)[None, :], step)[0], own)]

    def _others(self, best: Vector, own: str) -> Iterable[str]:
        return (name for name in compress(self.actions, best) if name != own)

    def _cells(self, states: Indices, step: int) -> dict[str, Any]:
        names = self._names(self.listable(step).at(states))
        if not self.ties:
            return {"action": names}
        ties, size = np.full(len(states), "", object), _CELLS // (len(self.actions) + 1) + 1
        for first in range(0, len(states), size):
            best = self.best(states[first : first + size], step)
            for row in np.flatnonzero(best.sum(axis=1) > 1):
                ties[first + row] = "; ".join(self._others(best[row], names[first + row]))
        return {"action": names, "ties": ties}

    def _stages(self) -> Iterator[tuple[range, Diagram]]:
        """The runs of steps that share a diagram of actions' numbers."""
        count, first, current = 1 if self.horizon is None else self.horizon, 0, None
        for step in range(count):
            progress.report("writing the policy", step, count)
            diagram = self.listable(step).diagram()
            if current is not None and diagram != current:
                yield range(first, step), current
                first = step
            current = diagram
        if current is not None:
            yield range(first, count), current

    def rules(self, step: int | None = None) -> str:
        """The text of a list of rules, of which the first that matches gives the action: for one `step`, or for all.

        Where actions tie, the rules take whichever keeps them short, and name the others.
        """
        stages = self._stages() if step is None else [(range(step, step + 1), self.listable(step).diagram())]

        def listed() -> Iterator[tuple[range, Iterable[Rule]]]:
            covered: list[Rule] | None = []
            for steps, diagram in stages:
                if covered is not None:  # the next stage will hardly be easier than one that was too hard
                    covered = attempt(_COVERING, partial(self._covered, steps))
                yield steps, paths_of(diagram.map(self._name)) if covered is None else covered

        return as_rules(listed(), step is None and self.horizon is not None)

    def _covered(self, steps: range) -> list[Rule] | None:
        function, most = self.at_step(steps[0]), _CELLS // (len(self.actions) + len(self.variables) + 16)
        if (states := solved_states(function, self.variables, most)) is None:
            return None
        states = states[function.at(states) >= 0]
        best = reduce(np.logical_and, map(partial(self.best, states), steps if self.ties else steps[:1]))
        shown = bearing(function, self.variables)
        return Covering(shown, states[:, list(map(self.variables.index, shown))], best, self.actions).rules()

    def to_json(self) -> Document:
        """The object that `save` writes as JSON, and that `load` reads."""
        return storage.document(self.variables, self.actions, self.horizon, self._stages())

    def save(self, path: files.PathLike) -> None:
        """Write JSON that `load` reads back; or rules if the `path` ends in .txt, and a table if in .csv."""
        match Path(path).suffix.lower():
            case ".txt":
                files.write_text(path, self.rules())
            case ".csv":
                stages = [(steps, diagram.map(self._name)) for steps, diagram in self._stages()]
                files.write_csv(path, as_table(stages, self.horizon is not None))
            case _:
                storage.FORMAT.save(path, self.to_json())

    def __repr__(self) -> str:
        actions = counted(len(self.actions), "action")
        if self.controls:
            actions = counted(len(self.controls.variables), "action variable")
        return f"Policy({counted(len(self.variables), 'variable')}, {actions}, horizon {self.horizon})"


class LookaheadPolicy(Policy):
    """A policy for every state of a model that is too large to list. It holds its own copy of the dynamics."""

    def __init__(self, lookahead: "Lookahead", horizon: int | None) -> None:
        model, choose = lookahead.model, partial(lookahead.choose, horizon=horizon)
        actions = model.legal.controls if model.legal else model.actions
        at_step = partial(_OnDemand, model.variables, choose, most=_MAX_LISTED)
        super().__init__(model.variables, actions, horizon, at_step)
        self.lookahead = lookahead

    @property
    def is_vast(self) -> bool:
        """Whether it has too many states or actions for a diagram."""
        return bool(self.controls) or count_states(self.variables) > _MAX_LISTED

    def rules(self, step: int | None = None) -> str:
        """Rules, if the states are few. Or else, how it chooses, with the fitted values that it acts on."""
        if not self.is_vast:
            return super().rules(step)
        if listed := self.lookahead.rules:
            otherwise = Rule([], str(replace(self.lookahead, rules=None)))
            return as_rules([(range(1), [*listed.rules(self.actions), otherwise])], False)
        steps = self.horizon and max(1, self.horizon - (step or 0) - self.lookahead.depth)
        values = f"{self.lookahead.values.text(steps)}\n" if self.lookahead.values else ""
        return f"The states are too many for rules. The policy is {self}.\n{values}"

    def to_json(self) -> Document:
        from madd.policies.lookahead.storage import document

        return document(self.lookahead, self.horizon)

    def __str__(self) -> str:
        return str(self.lookahead)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}: {self})"


@dataclass(frozen=True)
class _OnDemand:
    """One step of a policy that works out its actions when it is asked."""

    columns: Sequence[Variable]
    choose: Callable[[Indices, int], Indices]
    step: int
    most: float = math.inf  # states, for a diagram

    def at(self, states: Indices) -> Vector:
        return self.choose(states, self.step)

    def diagram(self) -> Diagram:
        if count_states(self.columns) > self.most:
            raise InputError(
                "this policy works out each action when it is asked, and has too many states for a diagram "
                "or a table; query it, or save it as JSON"
            )
        states = all_states([x.arity for x in self.columns])
        return from_rows(self.columns, states, self.at(states))


def action_code(mdp: MDP, controls: Controls | None) -> Callable[[Any], Any]:
    """From an Action, its name or its position, or None, to its number; or with `controls`, to their values."""
    numbers = {} if controls else {name: i for i, name in enumerate(mdp.action_names)}

    def code(action: Any) -> Any:
        if isinstance(action, Real) and float(action).is_integer() and 0 <= float(action) < len(mdp.actions):
            action = mdp.actions[int(float(action))]
        name = action.name if isinstance(action, Action) else action
        if controls:
            return controls.row(name)
        if name is not None and not (isinstance(name, str) and name in numbers):
            raise unknown("action", name, numbers)
        return NO_ACTION if name is None else numbers[name]

    return code


def answers_of(
    ask: Callable[[State, int], Any], mdp: MDP, controls: Controls | None, states: Indices, step: int
) -> Indices:
    """The actions that a user's function of the state and the step gives in each of these states."""
    actions, code = no_actions(len(states), controls), action_code(mdp, controls)
    for i, row in enumerate(states):
        limits.check("asking the policy")
        actions[i] = code(ask(state_of(mdp.variables, row), step))
    return actions
