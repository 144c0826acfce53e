"""From an instance to the model, whose diagrams are made only when they are needed."""

from contextlib import suppress

from madd.formats.rddl.diagrams import with_diagrams
from madd.formats.rddl.grounding import Grounding
from madd.formats.rddl.instance import Instance
from madd.formats.rddl.integers import MAX_ROUNDS
from madd.formats.rddl.task import GroundTask
from madd.formats.request import Request
from madd.model.deferred import Deferred, later, replace
from madd.model.expressions.drafts import MAX_WORK, Drafts, TooLarge
from madd.model.expressions.expansion import Expansion
from madd.model.mdp import MDP
from madd.runtime import work
from madd.runtime.errors import InputError, placed

_CHECKING = MAX_WORK / 20  # for the small diagrams that may spare a model all others
_EARLY = work.SECOND / 2  # for the diagrams of a model that may have a fault
_ROUNDS = (4, 16, 64)  # of growth, after which unbounded integers are tried with the values that they have


def translate(instance: Instance, request: Request) -> MDP:
    instance.override(request)
    grounding = Grounding(instance)
    for node in filter(instance.is_static, instance.constraints + instance.invariants):
        if grounding.condition(node) != 1:
            raise node.word.error("the non-fluents break this constraint")
    instance.leave_open(request.leave_open)
    grounding.define()
    with placed(instance.block.name.place):
        return _model(GroundTask(grounding))


def _model(task: GroundTask) -> MDP:
    """The diagrams are made now if they decide the variables or the invariants, or may soon show a fault."""
    description, refusal = task.description(), None
    expansion, place = Expansion(description.variables, Drafts()), task.instance.block.name.place
    with expansion.drafts.within(_CHECKING):
        is_bounded = task.is_plainly_bounded(description, expansion)
        is_defined = is_bounded and task.is_plainly_defined(description, expansion)

    def expanded() -> MDP:
        with placed(place):
            if refusal:
                raise refusal
            return with_diagrams(task, description, expansion, outline)

    outline = task.outline(description)
    try:
        if not is_bounded:
            return _with_bounds(task)
        if not is_defined and (found := work.attempt(_EARLY, expanded)):
            return found
    except TooLarge as error:
        if task.integers.growing:
            raise
        refusal = TooLarge(error.reason, error.place)
    whole, terms = Deferred(expanded), description if is_bounded else task.with_invariants(description)
    read = replace(
        outline.provenance,
        notes=tuple(task.instance.notes),
        causes=later(lambda: whole().provenance.causes),
        doubt=None if is_defined else later(lambda: whole().provenance.doubt),
    )
    mdp = replace(
        outline,
        actions=later(lambda: whole().actions),
        reward=later(lambda: whole().reward),
        terminal=None if terms.terminal == 0 else later(lambda: whole().terminal),
        provenance=read,
    ).as_read(description=terms)
    return mdp if is_defined else mdp.as_read(defined=later(lambda: whole().provenance.defined))


def _with_bounds(task: GroundTask) -> MDP:
    """The model in which integers keep within their bounds, or else the one in which some spill over them."""
    integers = task.integers
    try:
        mdp = _with_values(task)
        if not (integers.exceeded and mdp.provenance.doubt):
            return mdp
    except InputError as error:
        if not integers.exceeded or isinstance(error, TooLarge):
            raise
    return _with_values(GroundTask(task.grounding, integers.exceeded | integers.spilling))


def _with_values(task: GroundTask) -> MDP:
    """The model on the first values of its unbounded integers that prove enough.

    Taken alone, an integer may seem to grow for ever, though other fluents or the horizon stop it.
    """

    def model() -> MDP:
        description = task.description()
        expansion = Expansion(description.variables, drafts)
        return with_diagrams(task, description, expansion, task.outline(description))

    integers, horizon, drafts, done = task.integers, task.instance.horizon, Drafts(), 0
    moves = task.moves(drafts)
    for rounds in sorted({*_ROUNDS, min(horizon or MAX_ROUNDS, MAX_ROUNDS)}):
        unfinished, done = integers.grow(moves, rounds - done, drafts), rounds
        try:
            mdp = model()
        except InputError as error:
            # With all values that the horizon allows at hand, the fault is another.
            if unfinished is None or (done == horizon and not isinstance(error, TooLarge)):
                raise
            continue
        if unfinished and mdp.provenance.doubt:  # a few more values may serve every horizon
            with suppress(InputError):
                if integers.grow(moves, MAX_ROUNDS - done, Drafts(share=0.005)) is None:
                    return model()
        return mdp
    assert unfinished is not None
    raise integers.refusal(unfinished)
