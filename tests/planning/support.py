"""Exhaustive search over plans, and random tasks. The semantics is the logic's oracle, which enumerates paths."""

from collections import Counter
from functools import cache
from itertools import accumulate, product

import cpp
import madd
from cpp.model import goal_of
from cpp.planning.goals import Goal
from cpp.planning.task import Task
from tests.logic import oracle

READINGS = ("lose", "skip", "certain")


class Ends(oracle.Paths):
    """The oracle, with paths that end alike taken together so that it can try all plans."""

    @classmethod
    def of(cls, paths):
        ends = cls(paths.belief, paths.labels, paths.transitions, paths.reading)
        ends.paths, ends.value = cache(ends.paths), cache(ends.value)
        return ends

    def paths(self, plan):
        if not plan:
            return [((state,), p) for state, p in self.belief.items()]
        masses = Counter()
        for (state,), p in self.paths(plan[:-1]):
            masses.update({(t,): p * q for t, q in self.successors(state, plan[-1], plan[:-1]).items()})
        return list(masses.items())


def task_of(model, goal):
    return Task(Goal(model, goal_of(model, goal)))


def exhaustive(paths, goal, horizon, actions="ab"):
    """The best probability of the plans with at most 0, 1, ... steps."""
    best = (max(paths.value(plan, goal) for plan in product(actions, repeat=n)) for n in range(horizon + 1))
    return list(accumulate(best, max))


def random_task(random, reading, epistemic):
    """A model, its oracle and a goal that the empty plan does not settle, if a few tries give one."""
    for _ in range(8):
        if random.random() < 0.5:
            paths = oracle.random_paths(random, reading, branching=2)
            model, atoms = paths.model(), ("p", "q")
        else:
            mdp = oracle.random_mdp(random)
            paths, atoms = oracle.from_mdp(mdp, reading), ("p", "q", "r", "x is u", "x is w")
            model = cpp.load(mdp, preconditions=reading)
        goal = (_epistemic_goal if epistemic else _state_goal)(random, atoms)
        paths = Ends.of(paths)
        curve = exhaustive(paths, goal, 2)
        if curve[0] < curve[2]:
            break
    return model, paths, goal


def _state_goal(random, atoms):
    literals = [cpp.parse(atom) for atom in random.choices(atoms, k=random.randint(1, 3))]
    literals = [~atom if random.random() < 0.4 else atom for atom in literals]
    return random.choice([cpp.all_of, cpp.all_of, cpp.any_of])(literals)


def _epistemic_goal(random, atoms):
    def part():
        body, number = _state_goal(random, atoms), random.choice(["0", "1/3", "1/2", "3/4", "1"])
        relation = random.choice([">=", ">", "<=", "<", "="])
        return random.choice([cpp.K(body), cpp.parse(f"B({body}) {relation} {number}"), body])

    if random.random() < 0.3:
        return oracle.random_formula(random, 2, atoms)
    return random.choice([part(), ~part(), part() & part(), part() | part(), ~(part() | part())])


def pddl(folder, text, reading="lose"):
    (folder / "task.pddl").write_text(text)
    return cpp.load(madd.load(folder / "task.pddl"), preconditions=reading)


def bombs(chances, toilets, clogging="(clogged ?t)"):
    """Parcels that are armed independently, with these probabilities."""
    names = [f"b{i}" for i in range(len(chances))]
    return f"""
    (define (domain bombs) (:types parcel toilet) (:predicates (armed ?b - parcel) (clogged ?t - toilet))
      (:action dunk :parameters (?b - parcel ?t - toilet) :precondition (not (clogged ?t))
        :effect (and (not (armed ?b)) {clogging}))
      (:action flush :parameters (?t - toilet) :effect (not (clogged ?t))))
    (define (problem some) (:domain bombs)
      (:objects {" ".join(names)} - parcel {" ".join(f"t{i}" for i in range(toilets))} - toilet)
      (:init {" ".join(f"(probabilistic {p} (armed {name}))" for name, p in zip(names, chances))})
      (:goal (forall (?b - parcel) (not (armed ?b)))))"""


def by_distributions(model, horizon):
    """As `exhaustive` for the model's own goal, but going on from only one plan for each belief."""
    paths = Ends.of(oracle.from_mdp(model.mdp, model.preconditions))
    goals = {state for state in paths.transitions if _is_goal(model.mdp, state)}
    layer, best = [()], []
    for _ in range(horizon + 1):
        layer = list({frozenset(paths.paths(plan)): plan for plan in layer}.values())
        best.append(max(sum(p for (state,), p in paths.paths(plan) if state in goals) for plan in layer))
        layer = [(*plan, action) for plan in layer for action in model.actions]
    return list(accumulate(best, max))


def _is_goal(mdp, state):
    return oracle.flat.holds(mdp.goal, {x: x in state for x in mdp.variables})
