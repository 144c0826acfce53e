"""Whether the first state can lead to a broken invariant, or to a gap: a place where the model is undefined.

Models rely on what cannot happen: a probability that sums over an agent's positions passes 1 only if the
agent is in two places, and a counter passes its bound only after the horizon. So a gap is an error only if it
can be reached in time.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter

import numpy as np

from madd.base.structure import Indices
from madd.base.variables import Variable, spell
from madd.meta.diagram import Diagram, reduce
from madd.model.dbn import DBN
from madd.model.deferred import made
from madd.model.distribution import Distribution
from madd.model.mdp import MDP, Action, Condition
from madd.model.provenance import Doubt
from madd.model.states import initial_states, state_of
from madd.runtime import limits
from madd.runtime.errors import InputError, MemoryLimit
from madd.runtime.grouping import reachable
from madd.statespace.explore import Exploration
from madd.statespace.generator import Pairs
from madd.statespace.sources import generator_of

Gaps = Mapping[str, Sequence[Diagram]]  # for each action, diagrams that are Undefined where it is, and else 0
Wanted = dict[Diagram, None]  # some gaps, in an order that no hash seed changes

MAX_CHOICES = 5_000_000  # pairs of a state and an action, in the search for a gap
MAX_INVARIANT_CHOICES = 100_000  # in the search that spares a model the test of invariants that always hold
MAX_JOINED = 100_000  # the product of the sizes of two invariants' diagrams that are made one
MAX_MEGABYTES = 1000
_CHOICES_PER_MOVE = 20  # what preparing a move counts for
_CHOICES_PER_PIECE = 200  # what even the smallest piece of a search counts for


def settle(mdp: MDP, gaps: Gaps, breaches: Sequence[Diagram]) -> MDP:
    """The model, if it surely reaches no gap within its horizon."""
    search, doubts = _Search(mdp, gaps, MAX_CHOICES), []
    for cone, wanted in search.cones():
        doubt = search.doubt(cone, wanted)
        if doubt and (doubt.is_certain or not search.is_ruled_out(wanted, breaches)):
            doubts.append(doubt)
    if doubts:
        mdp = replace(mdp, provenance=replace(mdp.provenance, doubt=min(doubts, key=attrgetter("steps"))))
    if doubts or breaches or mdp.terminal is not None:
        outside = cache(lambda gap: ~search.indicator(gap))
        mdp.as_read(defined={name: tuple(map(outside, own)) for name, own in gaps.items()})
    return mdp


def enforce_invariants(mdp: MDP, breaches: Mapping[Diagram, bool], inside: Condition) -> MDP:
    """The model in which no action applies where an invariant is broken, so that policies must keep them.

    `breaches` are like gaps, and Undefined where an invariant fails. Each says whether an action bears on it. No
    policy can profit from one on which none does, so that ends the episode, as in pyRDDLGym.

    One diagram for all of those can be exponentially larger than they are, so any that do not fit into `terminal`
    become preconditions too. So do the conditions that integers are `inside` their bounds: the logic goes on from
    terminal states, and must not count on from a value that stands for many.
    """
    search = _Search(mdp, dict.fromkeys(mdp.action_names, tuple(breaches)), MAX_INVARIANT_CHOICES)
    endings, barred = [] if mdp.terminal is None else [mdp.terminal], list[Diagram]()
    notes, sources = dict[bool, str](), list[tuple[Diagram, str]]()
    for cone, wanted in search.cones():
        is_searched = search.budget >= len(mdp.actions)
        doubt = search.doubt(cone, wanted) if is_searched else None
        if is_searched and doubt is None:
            continue
        is_steered = any(map(breaches.get, wanted))
        if doubt and doubt.is_certain:
            rule = "policies must avoid that" if is_steered else "episodes end there"
            notes.setdefault(is_steered, f"{doubt.error}; {rule}")
        for breach in wanted:
            limits.check("enforcing the invariants")
            broken, group = search.indicator(breach), barred if breaches[breach] else endings
            sources.append((~broken, f"the invariant at {next(filter(None, breach.values)).place}"))
            if group and group[-1].size * broken.size <= MAX_JOINED:
                group[-1] |= broken
            else:
                group.append(broken)
    if not endings and not barred:
        return mdp
    actions, read = mdp.actions, mdp.provenance
    if kept := (*inside, *(~each for each in (*barred, *endings[1:]))):
        limits.reserve(8 * (len(kept) + len(sources)) * len(actions), "enforcing the invariants")
        actions = tuple(replace(each, precondition=each.precondition + kept) for each in actions)
        read = replace(read, causes={name: [*sources, *own] for name, own in made(read.causes).items()})
    return replace(
        mdp,
        actions=actions,
        terminal=endings[0] if endings else None,
        must_act=bool(barred) or mdp.may_get_stuck,
        provenance=read,
    ).noting(*notes.values())


class _Stopped(Exception):
    """Ends a search, with the error for the gap that it found, if any."""


class _Search:
    """Breadth-first searches of the model's states as seen through some variables, within one budget."""

    def __init__(self, mdp: MDP, gaps: Gaps, budget: int) -> None:
        self._mdp, self._gaps, self.budget = mdp, gaps, budget
        self.indicator = cache(lambda gap: gap.map(lambda value: int(bool(value))))
        self._parents: dict[Variable, set[Variable]] = {}
        for action in mdp.actions:
            for x, table in (*action.transition.effects.items(), *action.transition.draws.items()):
                self._parents.setdefault(x, set()).update(table.variables)
        self._endings = () if mdp.terminal is None else (mdp.terminal,)
        conditions = {part for action in mdp.actions for part in action.precondition}
        self._tested = {x for part in (*conditions, *self._endings) for x in part.variables}

    def cones(self) -> Iterable[tuple[frozenset[Variable], Wanted]]:
        """The gaps, grouped by the variables that influence them."""
        cones: dict[frozenset[Variable], Wanted] = {}
        for gap in dict.fromkeys(gap for each in self._gaps.values() for gap in each):
            limits.check("looking for undefined values")
            cones.setdefault(self._closure(gap.variables), {})[gap] = None
        return cones.items()

    def doubt(self, cone: frozenset[Variable], wanted: Wanted) -> Doubt | None:
        # The first search ignores conditions on other variables: it is quick, but can only acquit.
        rough = self._find(wanted, cone)
        if rough is None or cone.issuperset(self._tested):
            return rough
        exact = self._find(wanted, self._closure(cone | self._tested))
        return exact and exact._replace(steps=max(rough.steps, exact.steps))

    def _closure(self, variables: Iterable[Variable]) -> frozenset[Variable]:
        """The variables, and all that influence them."""
        return frozenset(reachable(variables, lambda x: self._parents.get(x, ())))

    def is_ruled_out(self, wanted: Wanted, breaches: Sequence[Diagram]) -> bool:
        """Whether the gaps contradict the preconditions, invariants and endings that share their variables."""
        always = [~self.indicator(each) for each in (*breaches, *self._endings)]
        cases = {
            (gap, tuple(x for x in (*action.precondition, *always) if set(x.variables) & set(gap.variables)))
            for action in self._mdp.actions
            for gap in self._gaps.get(action.name, ())
            if gap in wanted
        }
        return not any(any(reduce("&", [self.indicator(gap), *known], 1).values) for gap, known in cases)

    def _view(self, wanted: Wanted, seen: frozenset[Variable]) -> MDP:
        """The model's distinct moves on these variables, each with a reward just where it meets a gap."""
        idle, moves = Diagram.constant(Distribution.certain(0)), dict[object, Action]()
        for action in self._mdp.actions:
            limits.check("looking for undefined values")
            effects = {x: table for x, table in action.transition.effects.items() if x in seen}
            draws = {x: table if x in seen else idle for x, table in action.transition.draws.items()}
            condition = tuple(part for part in action.precondition if seen.issuperset(part.variables))
            met = tuple(self.indicator(gap) for gap in self._gaps.get(action.name, ()) if gap in wanted)
            key = *effects.items(), *draws.items(), condition, met
            moves.setdefault(key, Action(action.name, DBN(effects, draws), condition, met))
        terminal = next((each for each in self._endings if seen.issuperset(each.variables)), None)
        return replace(self._mdp, actions=tuple(moves.values()), reward=(), terminal=terminal)

    def _find(self, wanted: Wanted, seen: frozenset[Variable]) -> Doubt | None:
        """How far it is to the nearest of the wanted gaps, or how far the search came; None if there is no way."""
        view, variables = self._view(wanted, seen), [x for x in self._mdp.variables if x in seen]
        generator, reached = generator_of(view, variables), 0
        self.budget -= len(self._mdp.actions) + _CHOICES_PER_MOVE * len(view.actions)

        def choose(matrix: Indices, steps: int) -> Pairs:
            nonlocal reached
            reached, (states, actions) = steps, generator.choices(matrix)
            self.budget -= len(states) + _CHOICES_PER_PIECE
            if self.budget < 0:
                raise _Stopped
            for i in np.flatnonzero(generator.reward(matrix[states], actions))[:1]:
                name, state = view.actions[actions[i]].name, state_of(variables, matrix[states[i]])
                gap = next(gap for gap in self._gaps[name] if gap in wanted and gap(state))
                raise _Stopped(_error(gap, name, state))
            return states, actions

        assert view.initial is not None
        exploration = Exploration(generator, initial_states(view.initial, variables)[0], choose=choose)
        try:
            with limits.limits(megabytes=MAX_MEGABYTES):
                for _ in exploration:
                    pass
            return None
        except _Stopped as stop:
            if stop.args:
                return Doubt(reached, stop.args[0], True)
        except MemoryLimit:
            pass
        gap = next(gap for each in self._gaps.values() for gap in each if gap in wanted)
        undefined = next(filter(None, gap.values))
        reason = (
            f"{undefined.reason}, in states that are too hard to show unreachable; "
            "guard the expression with an if, or rule them out in state-invariants"
        )
        return Doubt(reached, InputError(reason, undefined.place), False)


def _error(gap: Diagram, action: str, state: Mapping[str, object]) -> InputError:
    parts, undefined = [f"{x} is {spell(state[x])}" for x in gap.variables], gap(state)
    where = f" in a reachable state where {', '.join(parts[:6])}{', ...' * (len(parts) > 6)}" if parts else ""
    return InputError(f"{undefined.reason}, for action {action}{where}", undefined.place)
