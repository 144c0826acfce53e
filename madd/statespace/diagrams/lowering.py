"""From a model to its Dynamics, and the numbers that those leave open."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from operator import itemgetter, ne
from typing import Any

import numpy as np

from madd.base.structure import MADD, Indices
from madd.base.variables import Variable
from madd.meta.circuit import offsets
from madd.meta.diagram import Diagram, combine
from madd.meta.numbers import Number
from madd.meta.rows import Forest
from madd.model.cone_of_influence import Literal, necessary_literals
from madd.model.dbn import DBN, Tables, is_auxiliary, unchanged
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action
from madd.runtime import limits
from madd.statespace.diagrams.dynamics import Dynamics, Lists, Triggers
from madd.statespace.diagrams.ordering import settling_order
from madd.statespace.layout import Layout

_MANY_VALUES = 1000
_MANY_ACTIONS = 32  # from here on it pays to find out where each action is just the default one


class Lowering:
    """The Dynamics of a model over some of its variables, with the `weights` and `rewards` that they index.

    `to_apply` has the triggers of the preconditions alone.
    """

    def __init__(self, mdp: MDP, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)
        self.weights: list[Number] = []
        self.rewards: list[Number] = []
        self._columns: dict[Variable, int] = {x: i for i, x in enumerate(variables)}
        self._shapes: list[MADD] = []
        self._labels: list[Any] = []
        self._subjects: list[int] = []
        self._numbers: dict[tuple[object, Diagram], int] = {}
        self._outcomes: list[tuple[int, ...]] = []
        # Of each CPT's leaves: the value index if that is certain, and else the complement of a number.
        self._codes: dict[tuple[Variable, Diagram], Indices] = {}
        self.dynamics = self._lower(mdp)

    def _lower(self, mdp: MDP) -> Dynamics:
        actions = mdp.actions
        base = self._base_cpts(actions)
        changes = [self._changes(action, base) for action in actions]
        counts = self._number_distributions(base, changes)
        order = settling_order(self.variables, base, changes)
        self._layout = Layout.of([x.arity for x in self.variables], counts, order)
        common, own = _shared_terms(actions)
        plain = (i for i, a in enumerate(actions) if not (changes[i] or a.precondition or a.transition.draws))
        default = next(plain, None)

        needs = [necessary_literals(action.precondition) for action in actions]
        triggers = self.to_apply = self._triggers(needs)
        if default is not None and len(actions) > _MANY_ACTIONS:
            for i, to_apply in enumerate(needs):
                if i != default and own[i] == own[default] and to_apply is not None:
                    to_differ = _needed_to_differ(changes[i], base)
                    needs[i] = None if to_differ is None else to_apply | to_differ
            triggers = self._triggers(needs)

        endings = mdp.goal or (), () if mdp.terminal is None else (mdp.terminal,)
        terms = *(each.elements() for each in own), (*mdp.reward, *common.elements()), mdp.final_reward
        return Dynamics(
            layout=self._layout,
            base=np.array(self._cpts(base), np.int64),
            changes=Lists.of(map(self._cpts, changes)),
            auxiliaries=Lists.of(self._auxiliaries(a.transition) for a in actions),
            preconditions=Lists.of([self._condition(each) for each in a.precondition] for a in actions),
            endings=Lists.of([self._condition(each) for each in ending] for ending in endings),
            reward_terms=Lists.of([self._term(each) for each in group] for group in terms),
            triggers=triggers,
            default=np.array([] if default is None else [default], np.int64),
            has_goal=np.array([mdp.goal is not None]),
            first_rows=offsets(counts)[:-1],
            # These come last, as they hold what the lines above have numbered.
            outcomes=Lists.of(self._outcomes),
            subjects=np.array(self._subjects, np.int64),
            forest=self._forest(),
        )

    def _base_cpts(self, actions: Sequence[Action]) -> Tables:
        """Each variable's commonest CPT, where that is commoner than keeping the value."""
        cpts: dict[Variable, Counter[Diagram]] = {x: Counter() for x in self.variables}
        for action in actions:
            limits.check("preparing the model")
            for x, cpt in action.transition.effects.items():
                if x in cpts:
                    cpts[x][cpt] += 1
        base = {}
        for x, counts in cpts.items():
            for cpt, count in counts.most_common(1):
                keeping = len(actions) - counts.total()  # these would need a CPT as large as the variable
                is_common = count >= keeping + (x.arity > _MANY_VALUES)
                if is_common and not any(map(is_auxiliary, cpt.variables)):
                    base[x] = cpt
        return base

    def _changes(self, action: Action, base: Tables) -> Tables:
        effects = action.transition.effects
        changed = {x: cpt for x, cpt in effects.items() if x in self._columns and base.get(x) != cpt}
        changed |= {x: unchanged(x) for x in base if x not in effects}
        return dict(sorted(changed.items(), key=lambda item: self._columns[item[0]]))

    def _number_distributions(self, base: Tables, changes: Sequence[Tables]) -> list[int]:
        """Give each variable's uncertain distributions their rows, and return how many it has."""
        cpts: dict[Variable, list[Diagram]] = {x: [] for x in self.variables}
        for x, cpt in dict.fromkeys(pair for each in (base, *changes) for pair in each.items()):
            cpts[x].append(cpt)
        return [self._number_leaves(x, own) if own else 0 for x, own in cpts.items()]

    def _number_leaves(self, x: Variable, cpts: Sequence[Diagram]) -> int:
        leaves = np.concatenate([cpt.values for cpt in cpts])
        supports = [each.support for each in leaves.tolist()]
        is_uncertain = np.fromiter(map(len, supports), int, len(leaves)) > 1
        codes = np.fromiter(map(itemgetter(0), supports), int, len(leaves))
        distinct = leaves[is_uncertain].tolist()
        numbers: Any = np.arange(len(distinct))
        if cpts[1:]:  # the leaves of one CPT differ anyway
            known: dict[Distribution, int] = {}
            numbers, distinct = [known.setdefault(each, len(known)) for each in distinct], list(known)
        codes[is_uncertain] = ~np.asarray(numbers, int)
        for cpt, end in zip(cpts, accumulate(len(cpt.values) for cpt in cpts)):
            self._codes[x, cpt] = codes[end - len(cpt.values) : end]
        self._outcomes += [each.support for each in distinct]
        self.weights += chain.from_iterable([each.probabilities for each in distinct])
        return len(distinct)

    def _triggers(self, needs: Sequence[set[Literal] | None]) -> Triggers:
        own = [sorted((self._columns[x], index) for x, index in each or ()) for each in needs]
        literals = {literal: i for i, literal in enumerate(sorted(set().union(*own)))}
        return Triggers(
            Lists.of([literals[literal] for literal in each] for each in own),
            np.array(list(literals), np.int64).reshape(-1, 2).T,
            np.flatnonzero([each is None for each in needs]),
        )

    def _cpts(self, cpts: Tables) -> list[int]:
        numbers = []
        for x, cpt in cpts.items():
            column = self._columns[x]
            if (codes := self._codes.pop((x, cpt), None)) is not None:
                codes = np.where(codes < 0, int(self._layout.flags[column]) | ~codes, codes)
            numbers.append(self._number(column, cpt, () if codes is None else codes, column))
        return numbers

    def _auxiliaries(self, network: DBN) -> list[int]:
        """Its auxiliary variables' CPTs. One that bears on none of the variables is made certain."""
        if not network.draws:
            return []
        needed = {y for x, cpt in network.effects.items() if x in self._columns for y in cpt.variables}
        for x, cpt in reversed(list(network.draws.items())):
            needed.update(cpt.variables if x in needed else ())
        idle = Diagram.constant(Distribution.certain(0))
        cpts = (cpt if x in needed else idle for x, cpt in network.draws.items())
        return [self._number("auxiliary", cpt, map(self._row, cpt.values)) for cpt in cpts]

    def _condition(self, diagram: Diagram) -> int:
        return self._number("condition", diagram, (int(bool(value)) for value in diagram.values))

    def _term(self, diagram: Diagram) -> int:
        return self._number("reward", diagram, map(self._reward, diagram.values))

    def _number(self, role: object, diagram: Diagram, labels: Iterable[int], subject: int = -1) -> int:
        """The diagram's number in the forest. The labels are consumed only if it is new."""
        number = self._numbers.setdefault((role, diagram), len(self._shapes))
        if number == len(self._shapes):
            self._shapes.append(diagram.shape)
            self._labels.append(labels if isinstance(labels, np.ndarray) else list(labels))
            self._subjects.append(subject)
        return number

    def _row(self, distribution: Distribution) -> int:
        self._outcomes.append(distribution.support)
        self.weights.extend(distribution.probabilities)
        return len(self._outcomes) - 1

    def _reward(self, value: Number) -> int:
        self.rewards.append(value)
        return len(self.rewards) - 1

    def _forest(self) -> Forest:
        auxiliaries = {x for shape in self._shapes for x in shape.variables if is_auxiliary(x)}
        columns = self._columns | {x: len(self.variables) + x.number for x in auxiliaries}
        return Forest.of(self._shapes, self._labels, columns)


def _shared_terms(actions: Sequence[Action]) -> tuple[Counter[Diagram], list[Counter[Diagram]]]:
    """The reward terms that all actions have, and each action's others."""
    own = [Counter(action.reward) for action in actions]
    common = Counter(own[0] if own else ())
    for terms in own[1:]:
        common &= terms
    return common, [terms - common for terms in own]


def _needed_to_differ(changes: Tables, base: Tables) -> set[Literal] | None:
    """Literals that hold wherever one of the changes matters; None if none ever does."""
    needed = None
    for x, cpt in changes.items():
        literals = necessary_literals([combine(ne, cpt, base[x] if x in base else unchanged(x))])
        if literals is not None:
            needed = literals if needed is None else needed & literals
        if needed == set():
            break
    return needed
