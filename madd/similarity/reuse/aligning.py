"""Putting a model in another's order and spelling, so that solving it finds the other's abstract results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.model.dbn import DBN, is_auxiliary
from madd.model.mdp import MDP, Action, Sum
from madd.runtime.grouping import grouped
from madd.similarity.matching.form import Form, private
from madd.similarity.matching.graph import Graph
from madd.similarity.matching.renaming import Renaming, key_of, labelling, renamed
from madd.similarity.matching.search import find_mapping

_NOISE = 1e-14  # probabilities that differ by this share of their size do so by how a file printed them
Changes = Mapping[tuple[Variable, ...], Diagram]  # what to add to a reward, by the variables that it tests

_NOTHING = Diagram.constant(0)
_GROWTH = 100  # of the terms; larger ones cancel, and their rounding would drown the reward


def align(mdp: MDP, like: MDP) -> MDP | None:
    """The model with its variables, values and actions in the order of their images in `like`.

    It keeps its names and numbers. None if no mapping takes its shapes to those of `like`.
    """
    # A mapping of the diagrams as written keeps all that the solver's keys hold, so it comes first.
    for form in (Form.as_written, Form.of):
        source, target = Graph(form(mdp)), Graph(form(like))
        if found := find_mapping(source, target, True) or find_mapping(source, target, False):
            result = _arranged(mdp, like, found)
            return _respelt(result, like) if source.form.is_normal and not mdp.parameters else result
    return None


def _arranged(mdp: MDP, like: MDP, mapping: Renaming) -> MDP:
    """The model in the order of its image under the mapping."""
    back = mapping.inverse
    variables = {
        x: Variable(x, [x.values[i] for i in back.positions[y]], y.number)
        for x, y in mapping.variables.items()
        if not is_auxiliary(x)
    }
    moved = renamed(mdp, Renaming(variables, {x: mapping.positions[x] for x in variables}))
    numbers = {action.name: number for number, action in enumerate(mdp.actions)}
    actions = []
    for number, model in enumerate(like.actions):
        action = moved.action(back.actions[model.name])
        network = action.transition
        if network.draws and private(next(iter(network.draws)), numbers[action.name]) in mapping.variables:
            images = {private(y, number): y for y in model.transition.draws}
            own = {x: private(x, numbers[action.name]) for x in network.draws}
            turn = Renaming(
                {x: images[mapping.variables[own[x]]] for x in own},
                {x: mapping.positions[own[x]] for x in own},
            )
            draws = {turn.variables[x]: turn.cpt(x, table) for x, table in network.draws.items()}
            network = DBN(network.map(turn.diagram).effects, {y: draws[y] for y in images.values()})
        places = {y.number: i for i, y in enumerate(model.transition.effects)}
        effects = sorted(network.effects.items(), key=lambda item: places.get(item[0].number, len(places)))
        terms = _following(action.precondition, model.precondition), _following(action.reward, model.reward)
        actions.append(Action(action.name, DBN(dict(effects), network.draws), *terms))
    return replace(
        moved,
        actions=tuple(actions),
        reward=_following(moved.reward, like.reward),
        final_reward=_following(moved.final_reward, like.final_reward),
        goal=moved.goal and _following(moved.goal, like.goal or ()),
    )


def _following(terms: Sequence[Diagram], models: Sequence[Diagram]) -> tuple[Diagram, ...]:
    """The terms, in the order in which the models have their structures."""
    if len(terms) < 2:
        return tuple(terms)

    def structure(term: Diagram) -> tuple[object, ...]:
        return term.shape.meta, *((x.role, x.number) for x in term.variables)

    rest, chosen = dict(enumerate(terms)), {}
    for key in (lambda term: (structure(term), *term.values), structure):
        free = grouped((i, key(rest[i])) for i in reversed(rest))
        for place, model in enumerate(models):
            if place not in chosen and (fitting := free.get(key(model))):
                chosen[place] = rest.pop(fitting.pop())
    return (*(chosen[place] for place in sorted(chosen)), *rest.values())


def _respelt(mdp: MDP, like: MDP) -> MDP:
    """An arranged model, with the diagrams of `like` for whatever is the same function in both."""
    twin = renamed(like.bind(), Renaming.by_position(dict(zip(like.variables, mdp.variables))))
    mine, theirs = Form.of(mdp, _NOISE), Form.of(twin, _NOISE)
    if not (mine.is_normal and theirs.is_normal):
        return mdp
    key = cache(partial(key_of, label=labelling(mine, theirs)))
    paying, actions = _with_rewards(twin, theirs, mine) or mdp, []
    for own, other, paid, owned in zip(
        mdp.actions, twin.actions, paying.actions, zip(mine.owned, theirs.owned)
    ):
        first, second = ({key(part) for part in parts if part.subjects} for parts in owned)
        network = other.transition if first == second else _padded(own.transition, other)
        actions.append(Action(own.name, network, other.precondition, paid.reward))
    ends_alike = _amounts(mine, "final reward") == _amounts(theirs, "final reward")
    return replace(
        mdp,
        actions=tuple(actions),
        reward=paying.reward,
        final_reward=(twin if ends_alike else mdp).final_reward,
        goal=mdp.goal if mdp.goal is None or twin.goal is None else twin.goal,
    )


def _padded(network: DBN, like: Action) -> DBN:
    """The network with the tables of `like` where that does not apply, if it then has their structure."""

    def structure(table: Diagram) -> tuple[object, ...]:
        return table.shape, *(each.support for each in table.values)

    def padded(own: Diagram, other: Diagram) -> Diagram:
        table = own
        for conjunct in like.precondition:
            if set(conjunct.variables) <= set(other.variables):
                table = conjunct.ite(table, other)
        return table if structure(own) != structure(other) == structure(table) else own

    theirs = like.transition.effects
    if not like.precondition or network.draws or like.transition.draws:
        return network
    return DBN({x: padded(own, theirs[x]) if x in theirs else own for x, own in network.effects.items()})


def _with_rewards(mdp: MDP, old: Form, new: Form) -> MDP | None:
    """The model of the `old` normal form with the rewards of the `new`, if its terms can keep their shapes."""
    minus = cache(Diagram.__sub__)

    def less(a: Changes, b: Changes) -> Changes:
        gaps = {scope: minus(a.get(scope, _NOTHING), b.get(scope, _NOTHING)) for scope in {**a, **b}}
        return {scope: gap for scope, gap in gaps.items() if any(gap.values)}

    changes = list(map(less, _amounts(new, "reward"), _amounts(old, "reward")[:-1]))
    # The state's terms take what they can of the change to the action that has the fewest of its own.
    plainest = min(zip(mdp.actions, changes), key=lambda pair: len(pair[0].reward))[1]
    reward, left = _absorbed(mdp.reward, plainest)
    shared, actions = less(plainest, left), []
    for action, own in zip(mdp.actions, changes):
        terms, left = _absorbed(action.reward, less(own, shared))
        if left:
            return None
        actions.append(replace(action, reward=terms))
    result = replace(mdp, reward=reward, actions=tuple(actions))
    return result if _size(result) <= _GROWTH * _size(new.mdp) else None


def _amounts(form: Form, role: str) -> list[Changes]:
    """The parts of each action's reward in the normal form, and last those of the model as a whole."""
    numbers = cache(lambda part: part.diagram.map(lambda leaf: leaf[0][1] if leaf else 0))
    return [{p.diagram.variables: numbers(p) for p in parts if p.role == role} for parts in form.owned]


def _size(mdp: MDP) -> float:
    """The size of the terms that a step adds up, to which the rounding of its reward is relative."""
    largest = cache(lambda term: float(max(map(abs, term.values))))
    own = (sum(map(largest, action.reward)) for action in mdp.actions)
    return sum(map(largest, mdp.reward)) + max(own, default=0)


def _absorbed(terms: Sum, changes: Changes) -> tuple[Sum, Changes]:
    """The terms, with each change added to the smallest that keeps its shape, and the changes that fit none."""
    result, left = list(terms), {}
    by_size = sorted(range(len(terms)), key=lambda i: terms[i].size)
    for scope, change in changes.items():
        for i in by_size:
            term = terms[i]
            if set(scope) <= set(term.variables) and (total := result[i] + change).shape == term.shape:
                result[i] = total
                break
        else:
            left[scope] = change
    return tuple(result), left
