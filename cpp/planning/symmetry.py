"""Interchangeable atoms: those that can be swapped without changing the set of operators or the goal."""

from collections.abc import Hashable

from cpp.planning.belief import PackedBelief, PackedFactor
from cpp.planning.task import Task
from madd.runtime import limits
from madd.statespace.packed.operators import Operator
from madd.statespace.packed.trees import Condition, Forest, Tree, bits, union

MAX_SEARCHED = 256  # of a factor that is searched for swaps


class Symmetry:
    """`classes` are masks of interchangeable atoms. No operator touches two atoms of one class."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.classes = [] if task.goal.is_epistemic else self._find()
        self._members = sum(self.classes)

    def key(self, belief: PackedBelief) -> Hashable:
        """Equal for beliefs that differ only in which known atoms of a class are the true ones."""
        counts = [(belief.known & members).bit_count() for members in self.classes]
        return belief.known & ~self._members, *counts

    def choices(self, belief: PackedBelief) -> list[Operator]:
        """The operators worth trying: of those that the belief cannot tell apart, only one."""
        avoided = 0
        for members in self.classes:
            alike = [members & belief.known, members & ~belief.known & ~belief.uncertain]
            alone: dict[Hashable, int] = {}
            for factor in belief.factors:
                if (own := factor.mask & members) == factor.mask and own.bit_count() == 1:
                    alone[factor.weights] = alone.get(factor.weights, 0) | own
                elif own.bit_count() > 1 and len(factor.states) <= MAX_SEARCHED:
                    alike += self._swappable(factor, own)
            for atoms in (*alike, *alone.values()):
                avoided |= atoms & (atoms - 1)  # all but the first
        return self._task.candidates(belief.known, belief.uncertain, avoided)

    def _swappable(self, factor: PackedFactor, atoms: int) -> list[int]:
        """Groups of atoms that are never true together, and that have the same company when they are true."""
        company: dict[int, list[tuple[int, int]]] = {}
        for state, weight in factor.items():
            for shift in bits(state & atoms):
                company.setdefault(shift, []).append((state ^ 1 << shift, weight))
        groups: dict[Hashable, int] = {}
        for shift, states in company.items():
            groups[tuple(states)] = groups.get(tuple(states), 0) | 1 << shift
        return list(groups.values())

    def _find(self) -> list[int]:
        task = self._task
        users: dict[int, list[Operator]] = {}
        for operator in task.operators:
            for shift in bits(operator.scope):
                users.setdefault(shift, []).append(operator)
        candidates: dict[Hashable, int] = {}
        for shift, operators in users.items():
            if task.masks[shift] == (atom := 1 << shift):
                key = union(operator.scope for operator in operators) ^ atom, len(operators)
                candidates[key] = candidates.get(key, 0) | atom
        classes: dict[Hashable, int] = {}
        for atoms in candidates.values():
            for tree in task.wanted.trees:
                atoms &= ~tree.reads if (tree.reads & atoms).bit_count() > 1 else -1
            for shift in bits(atoms) if atoms.bit_count() > 1 else ():
                limits.check("looking for symmetries")
                role = _cases(task.forest, task.wanted.within(1 << shift), 1 << shift)
                name = atoms, role, frozenset(_signature(operator, shift) for operator in users[shift])
                classes[name] = classes.get(name, 0) | 1 << shift
        return [members for members in classes.values() if members.bit_count() > 1]


def _signature(operator: Operator, shift: int) -> Hashable:
    """The operator without the name of one atom, by what it does for either value of that atom."""
    forest, atom = operator.forest, 1 << shift

    def cases(tree: Tree) -> tuple[Tree, Tree]:
        return forest.restrict(tree, atom, 0), forest.restrict(tree, atom, atom)

    tables = frozenset((field.shift != shift and field, cases(tree)) for field, tree in operator.tables)
    draws = tuple((field, cases(tree)) for field, tree in operator.draws)
    return _cases(forest, operator.precondition, atom), tables, draws


def _cases(forest: Forest, condition: Condition, atom: int) -> Hashable:
    return forest.settle(condition, atom, 0), forest.settle(condition, atom, atom)
