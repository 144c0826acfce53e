"""The reductions that keep a model factored: dropping irrelevant variables, and merging duplicate actions."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from madd.base.variables import Variable
from madd.model.dbn import DBN
from madd.model.mdp import MDP
from madd.runtime.grouping import grouped
from madd.runtime.text import counted
from madd.similarity.matching.form import Form, without_noise
from madd.similarity.matching.renaming import Prover, Renaming, labelling, renamed
from madd.similarity.matching.splitting import marginal


@dataclass(frozen=True, eq=False)
class Reduction:
    """`stripped` has the model's variables and actions, but the `dropped` variables play no part in it."""

    stripped: MDP
    small: Form
    dropped: tuple[Variable, ...]
    kept_for: dict[str, str]  # each action that can apply, and the first that does and earns the same

    @classmethod
    def of(cls, form: Form) -> "Reduction":
        stripped, relevant = form.mdp, _relevant(form)
        dropped = tuple(x for x in stripped.variables if x not in relevant)
        if dropped:
            stripped = _strip(stripped, dropped)
            rest = {
                x: Variable(x, x.values, i)
                for i, x in enumerate(filter(relevant.__contains__, stripped.variables))
            }
            form = Form.of(renamed(stripped, Renaming.by_position(rest)), form.tolerance)
        kept_for = _duplicates(form)
        kept = [i for i, action in enumerate(stripped.actions) if kept_for.get(action.name) == action.name]
        if len(kept) < len(stripped.actions):
            small = replace(form.mdp, actions=tuple(form.mdp.actions[i] for i in kept))
            owned = (*(form.owned[i] for i in kept), form.owned[-1])
            form = replace(form, mdp=small, owned=owned) if form.is_normal else Form.of(small, form.tolerance)
        return cls(stripped, form, dropped, kept_for)

    @property
    def steps(self) -> tuple[str, ...]:
        """What was done, in words."""
        kept = len(self.small.mdp.actions)
        counts = (
            (len(self.dropped), "irrelevant variable", "dropped"),
            (len(self.kept_for) - kept, "duplicate action", "merged"),
            (len(self.stripped.actions) - len(self.kept_for), "impossible action", "dropped"),
        )
        return tuple(f"{counted(count, what)} {done}" for count, what, done in counts if count)


def _relevant(form: Form) -> set[Variable]:
    """Unlike the solver's test, this one sees through terms that cancel and draws that go unused."""
    parts = form.parts
    relevant = {x for part in parts if not part.subjects for x in part.diagram.variables}
    tables = grouped((part, x) for part in parts for x in part.subjects)
    waiting = list(relevant)
    while waiting:
        for part in tables.get(waiting.pop(), ()):
            columns = tuple(i for i, x in enumerate(part.subjects) if x in relevant)
            diagram = part.diagram
            if len(columns) < len(part.subjects):
                margins = (tuple(sorted(marginal(dict(leaf), columns).items())) for leaf in diagram.values)
                diagram = without_noise(diagram.shape, margins, form.tolerance)
            waiting += (new := set(diagram.variables) - relevant)
            relevant |= new
    return relevant


def _strip(mdp: MDP, dropped: tuple[Variable, ...]) -> MDP:
    fixed = {x: x.values[0] for x in dropped}
    resting = DBN.certain(fixed).effects

    def kept(network: DBN) -> DBN:
        effects = {x: table for x, table in network.effects.items() if x not in fixed}
        return DBN(effects, network.draws)

    mdp = mdp.map(lambda diagram: diagram.restrict(fixed))
    return replace(
        mdp,
        actions=tuple(replace(action, transition=kept(action.transition)) for action in mdp.actions),
        initial=mdp.initial and DBN({**mdp.initial.effects, **resting}, mdp.initial.draws),
    )


def _duplicates(form: Form) -> dict[str, str]:
    never = {part for part in form.parts if part.role == "precondition" and not any(part.diagram.values)}
    first: dict[Hashable, str] = {}
    actions = zip(form.mdp.action_names, form.owned, Prover(form, labelling(form)).bags)
    return {name: first.setdefault(bag, name) for name, parts, bag in actions if never.isdisjoint(parts)}
