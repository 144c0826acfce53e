"""A task's diagrams: an action for each joint action, and the checks of invariants and undefined values."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from madd.formats.rddl.faults import enforce_invariants, settle
from madd.formats.rddl.syntax import Word
from madd.formats.rddl.task import GroundTask
from madd.meta.diagram import Diagram
from madd.model.controls import joint_name
from madd.model.dbn import is_unchanged
from madd.model.deferred import replace
from madd.model.expressions.description import Description
from madd.model.expressions.expansion import Expansion, Translated, stray_reason
from madd.model.expressions.joint_actions import JointAction, JointActions
from madd.model.expressions.rewards import summands
from madd.model.expressions.terms import Call, Specialiser, Term, call, chain
from madd.model.expressions.values import Undefined, gaps_of, is_partial, outcomes
from madd.model.mdp import MDP, Action
from madd.runtime import progress, work
from madd.runtime.errors import InputError, placed

_DOING = "building actions"
_WORK_PER_PART = 100

Part = tuple[Any, Word, Callable[[Any], Translated]]  # a term, where the file has it, and what to make of it


class _Family:
    """Terms that are built once for each form that actions give them. An action visits only its readers."""

    def __init__(self, parts: Sequence[Part], specialise: Specialiser) -> None:
        self._parts, self._specialise, self._built = parts, specialise, cache(self._build)
        self._readers: dict[Term, list[int]] = {}
        for i, (term, _, _) in enumerate(parts):
            for atom in term.actions if type(term) is Term else ():
                self._readers.setdefault(atom, []).append(i)
        self._idle = {i: found for i in range(len(parts)) if any(found := self._under({}, i))}

    def __call__(self, action: JointAction) -> dict[int, Translated]:
        """The parts that are not empty under the action, by their number."""
        touched = {i for atom in action for i in self._readers.get(atom, ())}
        if not touched:
            return self._idle
        parts = self._idle | {i: self._under(action, i) for i in touched}
        return {i: parts[i] for i in sorted(parts) if any(parts[i])}

    def _under(self, action: JointAction, number: int) -> Translated:
        return self._built(number, self._specialise(self._parts[number][0], action))

    def _build(self, number: int, term: Any) -> Translated:
        _, word, build = self._parts[number]
        work.spend(_WORK_PER_PART, _DOING)
        try:
            return build(term)
        except InputError as error:
            raise error.at(word.place) from None


def with_diagrams(task: GroundTask, description: Description, expansion: Expansion, outline: MDP) -> MDP:
    """The model that the `outline` lacks only the diagrams of."""
    with placed(task.reward_word.place):
        reward = expansion.reward(description.reward)
    ending = expansion.truth(description.terminal, 0)
    breaches, common = dict[Diagram, bool](), [*reward.gaps, *ending.gaps]
    for term, word in task.invariants.items():
        with placed(place := word.place):
            holds = expansion.truth(term, 1)
        common += holds.gaps
        for diagram in holds.diagrams:
            breach = Diagram.constant(Undefined("this invariant is broken", place))
            breaches[diagram.ite(0, breach)] = term in task.steered
    places = {id(node.word): f"the constraint at {node.word.place}" for node in task.instance.constraints}
    words = [places[id(word)] for word in task.constraints.values()]
    actions, causes, gaps, may_get_stuck = [], {}, {}, True
    for action, demands, own in _actions(task, description, expansion):
        actions.append(action)
        if may_get_stuck := bool(breaches or (may_get_stuck and action.precondition)):
            causes[action.name] = [(diagram, words[i]) for diagram, i in demands]
        if own or common:
            gaps[action.name] = own + common
    if not actions:
        raise InputError("no action meets the constraints in any state")
    mdp = replace(
        outline,
        actions=tuple(actions),
        reward=expansion.merged("+", reward.diagrams),
        terminal=ending.diagrams[0] if ending.diagrams else None,
        provenance=replace(outline.provenance, causes=causes, notes=tuple(task.instance.notes)),
    )
    if breaches:
        inside = expansion.condition(chain("and", task.integers.inside())).diagrams
        mdp = enforce_invariants(mdp, breaches, expansion.merged("&", inside))
    return (settle(mdp, gaps, list(breaches)) if gaps else mdp).as_read(
        description=task.with_invariants(description)
    )


def _actions(
    task: GroundTask, description: Description, expansion: Expansion
) -> Iterator[tuple[Action, list[tuple[Diagram, int]], list[Diagram]]]:
    """The actions that may apply, each with the diagrams of its constraints, their numbers, and its gaps."""

    def confined(atom: Term) -> Call:
        variable = description.states[atom]
        values = frozenset(variable.values)

        def within(lottery: Any) -> Any:
            for value, _ in outcomes(lottery):
                if value not in values and type(value) is not Undefined:
                    task.integers.note_stray(atom, value)
                    return Undefined(stray_reason(variable, value), task.operator.place(atom))
            return lottery

        return Call("", within)

    def effect(atom: Term, term: Any) -> Translated:
        if term is atom:
            return Translated()
        term, variable = call(checks[atom], term) if atom in checks else term, description.states[atom]
        cpt = expansion.cpt(variable, lotteries := expansion(term))
        gaps = gaps_of(expansion.marginal(term)) if is_partial(lotteries) else ()
        return Translated(() if is_unchanged(variable, cpt) else (expansion.intern(cpt),), gaps)

    operator, variables = task.operator, list(description.states.values())
    checks = {atom: confined(atom) for atom in description.states if atom.type == "number"}
    joint = JointActions(description, operator.precondition, expansion).listed()
    family, word_of = partial(_Family, specialise=Specialiser(description.defaults)), task.grounding.cpf_word
    rewards = family([(term, task.reward_word, expansion.reward) for term in summands(operator.reward)])
    effects = family([(term, word_of(x), partial(effect, x)) for x, term in operator.effects.items()])
    conditions = family([(term, word, expansion.condition) for term, word in task.constraints.items()])
    for number, action in enumerate(joint):
        progress.report(_DOING, number, len(joint))
        required = conditions(action)
        demands = [(each, i) for i, part in required.items() for each in part.diagrams]
        precondition = expansion.merged("&", tuple([each for each, _ in demands]))
        if any(each.is_constant for each in precondition):
            continue
        changed, earned = effects(action), rewards(action).values()
        work.spend((len(required) + len(changed) + len(earned)) / 2, _DOING)
        transition = expansion.dbn({variables[i]: x.diagrams[0] for i, x in changed.items() if x.diagrams})
        reward = expansion.merged("+", tuple([each for part in earned for each in part.diagrams]))
        name = joint_name((description.controls[x], action[x]) for x in action)
        gaps = [gap for part in (*required.values(), *changed.values(), *earned) for gap in part.gaps]
        yield Action(name, transition, precondition, reward), demands, gaps
