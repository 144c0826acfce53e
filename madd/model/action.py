"""The actions of a model, and its named rewards."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from madd.meta.diagram import Diagram
from madd.model.dbn import DBN
from madd.model.deferred import on_demand
from madd.runtime.text import counted

Condition = tuple[Diagram, ...]  # a conjunction of diagrams with values 0 and 1
Sum = tuple[Diagram, ...]


@dataclass(frozen=True)
class Action:
    """An action of an `MDP`.

    - `name`: unique within its model
    - `transition`: a `DBN` that gives the next state; by default nothing changes
    - `precondition`: diagrams of 0 and 1, all of which must be 1 for the action to apply
    - `reward`: diagrams whose sum is the expected reward that it adds to the state's
    """

    name: str
    transition: DBN = on_demand(DBN())
    precondition: Condition = on_demand(())
    reward: Sum = on_demand(())

    def __repr__(self) -> str:
        return f"Action({self.name!r}, changes {counted(len(self.transition.effects), 'variable')})"


@dataclass(frozen=True)
class Reward:
    """A reward that a query can name: what a step from a `state` earns, and what `actions` add, by name."""

    state: Sum = on_demand(())
    actions: Mapping[str, Sum] = field(default_factory=dict)
