"""Derived predicates: each ground atom as a diagram over the state variables, by least fixed points."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any

from madd.base.variables import Variable
from madd.formats.pddl.definitions import Task
from madd.formats.pddl.grounding import Grounder
from madd.formats.pddl.syntax import Atom, Axiom, literals
from madd.meta.diagram import Diagram
from madd.model.expressions.terms import Term, atom, chain, subterms
from madd.runtime import limits
from madd.runtime.clock import setting_up
from madd.runtime.errors import InputError
from madd.runtime.grouping import reachable


def stratify(axioms: Sequence[Axiom]) -> dict[str, int]:
    """A stratum for each derived predicate: above those that it negates, and not below those that it uses."""
    uses: dict[str, set[str]] = {axiom.head[0]: set() for axiom in axioms}
    for axiom in axioms:
        uses[axiom.head[0]].update(x.atom[0] for x in literals(axiom.body) if x.atom[0] in uses)
    needs = {name: reachable([name], uses.__getitem__) for name in uses}
    for axiom in axioms:
        name = axiom.head[0]
        if any(not x.positive and name in needs.get(x.atom[0], ()) for x in literals(axiom.body)):
            raise InputError(f"derived predicate '{name}' depends on its own negation", axiom.written.place())
    # A predicate needs strictly more than any that it negates, since that one does not need it.
    return {name: len(needed) for name, needed in needs.items()}


def derive(
    task: Task, atoms: Sequence[Atom], grounder: Grounder, variables: Mapping[Term, Variable]
) -> dict[Atom, Diagram]:
    """Where each of these derived atoms holds, over the `variables` of the others.

    The diagrams on the way can be far larger than the result, so CUDD makes them.
    """
    with setting_up():
        from madd.base.cudd.manager import Manager

    unknowns = {each: atom("state", each, "bool") for each in atoms}
    grounder.define(unknowns)
    bodies = {x: chain("or", _bodies(task, each, grounder)) for each, x in unknowns.items()}
    users = defaultdict(list)
    for x, body in bodies.items():
        for used in subterms(body):
            users[used].append(x)
    manager = Manager()
    found: dict[Term, Any] = {x: manager.variable(variables[x].name) for x in variables if x in users}
    found |= dict.fromkeys(bodies, manager.constant(0))

    def holds(term: Any) -> Any:
        if type(term) is not Term:
            return manager.constant(term)
        if not term.parts:
            return found[term]
        parts = map(holds, term.parts)
        return (
            ~next(parts) if term.operator == "not" else reduce(and_ if term.operator == "and" else or_, parts)
        )

    strata = stratify(task.axioms)
    for stratum in sorted(set(strata.values())):
        members = dict.fromkeys(x for x in bodies if strata[x.tag[0]] == stratum)
        queue, queued = deque(members), set(members)
        while queue:
            queued.remove(x := queue.popleft())
            if (truth := holds(bodies[x])) != found[x]:
                found[x] = truth
                stale = [user for user in users[x] if user in members and user not in queued]
                queue += stale
                queued.update(stale)
    own = {variable.name: variable for variable in variables.values()}
    return {x.tag: Diagram.from_add(found[x]).map(int).rename(own) for x in bodies}


def _bodies(task: Task, head: Atom, grounder: Grounder) -> Iterator[Any]:
    """The terms of which each makes the atom true."""
    limits.check("deriving predicates")
    for axiom in task.axioms:
        if axiom.head[0] == head[0] and task.symbols.fits(head[1:], tuple(axiom.parameters.values())):
            grounder.binding.update(zip(axiom.parameters, head[1:]))
            if (condition := grounder.condition(axiom.body)) is not None:
                yield chain("and", condition)
