"""From a task to the factored model."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from madd.base.variables import Variable
from madd.formats.pddl.definitions import Task
from madd.formats.pddl.derived import derive
from madd.formats.pddl.effects import NEVER, ActionCompiler, atom_in
from madd.formats.pddl.grounding import Condition, Grounder
from madd.formats.pddl.joins import Relations
from madd.formats.pddl.pruned import Facts, LeftOut
from madd.formats.pddl.reachability import applies, deleted, explore
from madd.formats.pddl.syntax import TRUE, Atom, Effect, Formula, Literal, literals, operands, spell
from madd.meta.diagram import Diagram
from madd.model.dbn import DBN
from madd.model.deferred import later
from madd.model.distribution import Distribution
from madd.model.expressions import terms
from madd.model.mdp import MDP, Action, require_few
from madd.model.provenance import Provenance
from madd.runtime import progress
from madd.runtime.grouping import components

_LONG_GOAL = 1000  # atoms; the diagrams of a longer goal may take seconds, and wait until they are needed


def translate(task: Task) -> MDP:
    symbols, start, relations = task.symbols, task.start, explore(task)
    constant = [atom for atom in start.certain if deleted(atom) not in relations.atoms]
    always = dict.fromkeys([*constant, *relations.of["="]], 1)
    heads = dict.fromkeys(axiom.head[0] for axiom in task.axioms)
    derivable = [atom for name in heads for atom in relations.of[name]]
    basic = [name for name in symbols.predicates if name not in heads]
    atoms = [atom for name in basic for atom in relations.of[name] if atom not in always]
    require_few(len(atoms) + len(derivable), "ground atoms that can change")
    if misfit := next((x for x in atoms if not symbols.fits(x[1:], symbols.predicates[x[0]])), None):
        task.notes.add(f"an effect may add '{spell(misfit)}', against the types of '{misfit[0]}'; it is kept")
    truths = {atom: terms.atom("state", atom, "bool") for atom in atoms}
    # Derived atoms need the order of the variables, so they count as true until the goal has decided that.
    grounder = Grounder(task, always | truths | dict.fromkeys(derivable, 1), relations)
    condition = grounder.condition(task.goal or TRUE)
    atoms = _nested_first(_by_object(atoms, task), condition or ())
    variables = {truths[atom]: Variable(spell(atom), number=number) for number, atom in enumerate(atoms)}
    compiler, derived = ActionCompiler(variables), {}
    if heads:
        found = derive(task, derivable, grounder, variables)
        grounder.define({atom: compiler.term_of(diagram) for atom, diagram in found.items()})
        condition = grounder.condition(task.goal or TRUE)
        derived = {spell(atom): diagram for atom, diagram in found.items() if not diagram.is_constant}
        constant += (atom for atom, diagram in found.items() if all(diagram.values))
    is_long = any(part.size > _LONG_GOAL for part in condition or ())
    goal = later(compiler.conjunction, condition) if is_long else compiler.conjunction(condition)
    if task.goal is not None and goal is NEVER:
        reasons = "; ".join(dict.fromkeys(islice(grounder.obstacles(task.goal), 5)))
        task.notes.add(f"the goal cannot be reached: {reasons or 'no state meets it'}")
    actions = tuple(_actions(task, relations, grounder, compiler))
    known = [Diagram.constant(Distribution.certain(value)) for value in (0, 1)]
    initial = {
        x: start.uncertain.get(atom, known[atom in start.certain])
        for atom, x in zip(atoms, variables.values())
    }
    signatures = [(schema.name, tuple(schema.parameters.values())) for schema in task.schemas]
    impossible = LeftOut(symbols, signatures, {action.name for action in actions})
    unchanging = LeftOut(symbols, list(symbols.predicates.items()), {*initial, *derived})
    facts = Facts(list(map(spell, constant)), unchanging)
    return MDP(
        task.name,
        tuple(variables.values()),
        actions,
        reward=(Diagram.constant(task.step_reward),) if task.step_reward else (),
        goal=None if task.goal is None else goal,
        goal_reward=task.goal_reward,
        initial=DBN(initial, start.draws),
        query=task.query,
        provenance=Provenance(tuple(task.notes), facts, derived, impossible),
    )


def _by_object(atoms: list[Atom], task: Task) -> list[Atom]:
    """The atoms, with those that interact near each other.

    Predicates stay apart unless an action, an axiom or a conjunct of the goal links them. Among linked
    ones, the atoms about one object come together.
    """
    wholes: list[tuple[Formula | Effect, ...]] = [(each.precondition, *each.effects) for each in task.schemas]
    wholes += [(part,) for part in operands(task.goal or TRUE)]
    wholes += [(Literal(axiom.head, True), axiom.body) for axiom in task.axioms]
    uses: dict[str, set[int]] = {atom[0]: set() for atom in (*atoms, *(each.head for each in task.axioms))}
    for number, parts in enumerate(wholes):
        for literal in literals(*parts):
            if literal.atom[0] in uses:
                uses[literal.atom[0]].add(number)
    family = {name: i for i, group in enumerate(components(uses, uses.__getitem__)) for name in group}
    place = {name: i for i, name in enumerate(task.symbols.objects)}
    return sorted(atoms, key=lambda atom: (family[atom[0]], [place[name] for name in atom[1:]]))


def _nested_first(atoms: list[Atom], goal: Condition) -> list[Atom]:
    """The atoms, led from the outside in by those of a goal that nests disjunctions three deep or more.

    Such a goal is one diagram, whose size depends on the order more than any other's does.
    """
    layers: list[list[Atom]] = []
    disjunctions = [part for part in goal if part.operator == "or"]
    while disjunctions:
        cases = (case for each in disjunctions for case in terms.operands("or", each))
        parts = [part for case in cases for part in terms.operands("and", case)]
        layers.append([atom_in(part).tag for part in parts if part.operator != "or"])
        disjunctions = [part for part in parts if part.operator == "or"]
    leading = [atom for layer in layers for atom in layer] if len(layers) >= 3 else []
    return list(dict.fromkeys(leading + atoms))


def _actions(
    task: Task, relations: Relations, grounder: Grounder, compiler: ActionCompiler
) -> Iterator[Action]:
    place = {name: i for i, name in enumerate(task.symbols.objects)}.__getitem__
    instances = [[atom[1:] for atom in relations.of[applies(i)]] for i in range(len(task.schemas))]
    done, total = 0, sum(map(len, instances))
    declared, names = Counter(schema.name for schema in task.schemas), set[str]()
    for schema, own in zip(task.schemas, instances):
        if declared[schema.name] > 1:
            task.notes.add(f"{declared[schema.name]} actions are named '{schema.name}', and each is kept")
        for arguments in sorted(own, key=lambda names: tuple(map(place, names))):
            if not done & 0x3F:
                progress.report("grounding actions", done, total)
            done += 1
            grounder.binding.update(zip(schema.parameters, arguments))
            precondition = compiler.conjunction(grounder.condition(schema.precondition))
            if precondition is NEVER:
                continue
            name, number = spell((alias := schema.name, *arguments)), 1
            while name in names or (number > 1 and alias in declared):
                number += 1
                name = spell((alias := f"{schema.name}-{number}", *arguments))
            if number > 1:
                task.notes.add(f"where its arguments are the same too, a later '{schema.name}' is '{alias}'")
            names.add(name)
            transition, reward = compiler.outcome(grounder.rules(schema.effects))
            yield Action(name, transition, precondition, reward)
