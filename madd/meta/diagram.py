"""The pair ⟨S, v⟩: a first-order diagram held as a structure and a vector."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cache
from itertools import count
from numbers import Real
from typing import Any

import numpy as np

from madd.base import arrays
from madd.base.algebra import Algebra
from madd.base.layers import is_ordered
from madd.base.structure import CONSTANT, MADD, MMADD, Node, branch_order, trace
from madd.base.variables import Variable
from madd.meta import computed_table, numbers
from madd.meta.circuit import Vector
from madd.meta.operators import DOING, batched, fold, folding, objects, operator_named, vector
from madd.meta.order import by_rank
from madd.runtime import limits
from madd.runtime.errors import InputError, UndefinedValue
from madd.runtime.grouping import in_pairs


class Diagram(Algebra["Diagram"]):
    """A decision diagram with exact values, held as a `shape` (a MADD) and the `values` in its slots.

    Models are made of these. The values are floats, or any hashable objects: fractions, expressions over open
    parameters, distributions. The operators are those of an `ADD`, and keep their work in the knowledge base in use.
    `==` says whether two diagrams of one variable order are the same function, and `f(x=1)` is the value there.
    Diagrams are immutable, belong to no manager, and may be shared between threads and sent to other processes.
    """

    __slots__ = ("_hash", "shape", "values")

    def __init__(self, shape: MADD, values: Any) -> None:
        """The `shape` with one of the `values` in each slot. Equal values stay apart until it is simplified."""
        self.shape = shape
        self.values: Vector = values if isinstance(values, np.ndarray) else vector(values)
        self._hash: int | None = None
        if len(self.values) != shape.meta.slots:
            raise InputError(
                f"the structure has {shape.slots} slots, but {len(self.values)} values were given"
            )

    @classmethod
    def of(cls, shape: MADD, values: Iterable[Any]) -> "Diagram":
        """The simplified diagram that holds these `values`, as they are, in the slots of the `shape`."""
        return cls(shape, objects(limits.watched(values, shape.meta.slots, DOING))).simplify()

    @classmethod
    def from_add(cls, f: Any) -> "Diagram":
        """The diagram of the ADD `f`, with each value as the exact number that it prints as: 0.1 is 1/10."""
        shape, values = f.split()
        return cls.of(MADD(shape.meta, shape.variables), map(numbers.exact, values.tolist()))

    def to_add(self, manager: Any = None) -> Any:
        """This function as an ADD, with its values rounded to floats, in the `manager` or else in a new one."""
        from madd.base.cudd.manager import Manager  # which loads CUDD

        return (Manager() if manager is None else manager).copy(self)

    @classmethod
    def constant(cls, value: Any) -> "Diagram":
        """The diagram that has this `value` everywhere."""
        return cls(CONSTANT, objects([value]))

    @classmethod
    def table(cls, variable: Variable, values: Sequence[Any]) -> "Diagram":
        """The diagram that is `values[i]` where the `variable` has its i-th value."""
        if len(values) != variable.arity:
            raise InputError(f"'{variable}' has {variable.arity} values, but the table has {len(values)}")
        if variable.arity == 1:
            return cls.constant(values[0])
        shape = MADD(_single_test(variable.arity), (variable,))
        return cls.of(shape, (values[i] for i in branch_order(variable.arity)))

    @classmethod
    def indicator(cls, variable: Variable, value: Any = True) -> "Diagram":
        """The diagram that is 1 where the `variable` has the `value`, and 0 elsewhere."""
        position = variable.position(value)
        return cls.table(variable, [int(i == position) for i in range(variable.arity)])

    @classmethod
    def from_graph(
        cls,
        root: Node,
        branches: Callable[[Node], tuple[Variable, Sequence[Node]] | None],
        value: Callable[[Node], Any],
    ) -> "Diagram":
        """The diagram of the decision tree or graph under `root`, which may test variables in any order, even twice.

        `branches(node)` is a node's variable and one child per value, or None for a leaf, which has a `value(node)`.
        """
        shape, leaves = trace(root, branches)
        diagram = cls(shape, objects(map(value, leaves)))
        return (diagram if is_ordered(shape.meta) else diagram._redirect({})).simplify()

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variables that are tested, from the root down."""
        return self.shape.variables

    @property
    def size(self) -> int:
        """The number of nodes, leaves included."""
        return self.shape.size

    @property
    def is_constant(self) -> bool:
        """Whether it tests no variable."""
        return not self.shape.variables

    def split(self) -> tuple[MADD, Vector]:
        """The shape, and an array of the value in each of its slots."""
        return self.shape, self.values

    def simplify(self) -> "Diagram":
        """The canonical diagram: equal values share a slot, and tests that no longer matter are gone."""
        values = self.values
        if values.dtype == object:
            seen: dict[Hashable, int] = {}
            keys = values.tolist() if values.ndim == 1 else map(tuple, values.tolist())
            labels = np.array(list(map(seen.setdefault, limits.watched(keys, len(values), DOING), count())))
            distinct = len(seen)
        else:
            if np.isnan(values).any():
                raise UndefinedValue("a diagram cannot hold NaN")
            values = values + 0.0  # one zero
            axis = None if values.ndim == 1 else 0
            _, first, inverse = np.unique(values, return_index=True, return_inverse=True, axis=axis)
            labels, distinct = first[inverse.ravel()], len(first)
        if distinct == len(values):
            return self
        if distinct == 1:
            return Diagram(MADD(CONSTANT.meta, (), self.shape.home), values[:1])
        shape, kept = computed_table.merge(self.shape, labels)
        return Diagram(MADD(shape.meta, shape.variables, self.shape.home), values[kept])

    def map(self, function: Callable[[Any], Any]) -> "Diagram":
        """The diagram with `function(value)` in place of each value."""
        return Diagram.of(self.shape, map(function, self.values.tolist()))

    def floats(self) -> "Diagram":
        """The diagram with its exact numbers rounded to floats."""
        return Diagram(self.shape, self.values.astype(float)).simplify()

    def apply(self, symbol: str, other: Any) -> "Diagram":
        """The result of the operator with this `symbol`, such as "+", "max" or "==", on this and the `other`."""
        shape, vectors = align([self, self._operand(other)])
        return Diagram(shape, operator_named(symbol)(*batched(vectors))).simplify()

    def _operand(self, other: Any) -> "Diagram":
        """A diagram as it is, and a constant in the kind of vector that this one has."""
        is_float = self.values.dtype == float and isinstance(other, Real | Decimal)
        return Diagram(CONSTANT, np.array([other], float)) if is_float else lift(other)

    def __neg__(self) -> "Diagram":
        return Diagram(self.shape, 0 - vector(self.values))

    def ite(self, then: Any, otherwise: Any) -> "Diagram":
        """The diagram that is `then` where this one is not zero, and `otherwise` where it is."""
        if self.is_constant and self.values.ndim == 1:
            return lift(then if self.values[0] else otherwise)
        shape, vectors = align([self, lift(then), lift(otherwise)])
        test, a, b = batched(vectors)
        return Diagram(shape, np.where(test.astype(bool), a, b)).simplify()

    def eliminate(self, symbol: str, *variables: str) -> "Diagram":
        """The values for all settings of the `variables`, joined by the `symbol`: + * min max & | or ^.

        A name will do for a variable that the diagram tests. Give any other as a `Variable`.
        """
        result, operator = self, folding(symbol)
        for variable in sorted(map(self._variable, variables), key=by_rank, reverse=True):
            shape, sources = computed_table.cofactors(result.shape, variable)
            result = Diagram(shape, fold(operator, result.values[sources])).simplify()
        return result

    def restrict(self, assignment: Mapping[Any, Any]) -> "Diagram":
        """The function of the other variables, with those in the `assignment` fixed at their values."""
        return self.fix({x: x.position(assignment[x]) for x in self.variables if x in assignment})

    def fix(self, positions: Mapping[Variable, int]) -> "Diagram":
        """As `restrict`, given the `positions` of the values of some variables that the diagram tests."""
        if not positions:
            return self
        if len(positions) == len(self.variables):
            slot = self.shape.descend(positions.__getitem__)
            return Diagram(CONSTANT, self.values[slot : slot + 1])
        shape, kept = computed_table.restrict(self.shape, positions)
        return Diagram(shape, self.values[kept])

    def witness(self) -> dict[Variable, int]:
        """A position for each tested variable, at which a simplified diagram other than 0 is not 0."""
        return dict.fromkeys(self.variables, 0) | self.shape.first_path(self.values)

    def compose(self, replacements: Mapping[Any, "Diagram"]) -> "Diagram":
        """The diagram with `replacements` for variables, all at once. Each gives a position among their values."""
        return self._redirect(replacements) if any(x in replacements for x in self.variables) else self

    def rename(self, variables: Mapping[Any, Variable]) -> "Diagram":
        """The diagram in which each of the `variables` is replaced by another with equally many values."""
        renamed = tuple(variables.get(x, x) for x in self.variables)
        for old, new in zip(self.variables, renamed):
            old.require_arity_of(new)
        if list(renamed) == sorted(set(renamed), key=by_rank):
            return Diagram(MADD(self.shape.meta, renamed), self.values)
        return self._redirect({old: positions_of(new) for old, new in zip(self.variables, renamed)})

    def _redirect(self, replacements: Mapping[Any, "Diagram"]) -> "Diagram":
        guides = [replacements[x] if x in replacements else positions_of(x) for x in self.variables]
        for variable, guide in zip(self.variables, guides):
            if any(value not in range(variable.arity) for value in guide.values.tolist()):
                raise InputError(
                    f"what replaces '{variable}' must take values from 0 to {variable.arity - 1}"
                )
        supports = tuple((int(value),) for guide in guides for value in guide.values.tolist())
        shape, circuit = computed_table.regress(self.shape, [guide.shape for guide in guides], supports)
        return Diagram(shape, self.values[circuit.outputs])

    def _variable(self, name: str) -> Variable:
        if isinstance(name, Variable):
            return name
        if name not in self.variables:
            raise InputError(f"the diagram does not test '{name}'; pass the Variable, which knows its domain")
        return self.variables[self.variables.index(name)]

    def __call__(self, assignment: Mapping[Any, Any] | None = None, /, **named: Any) -> Any:
        """The value at an assignment."""
        return self.values[self.shape.slot({**(assignment or {}), **named} if named else assignment or {})]

    def to_numpy(self, *variables: Variable) -> Vector:
        """The table of values, with an axis for each of the `variables`, or else for each that is tested."""
        return arrays.to_numpy(self.shape, self.values, [self._variable(x) for x in variables] or None)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Diagram)
            and self.shape == other.shape
            and self.values.tolist() == other.values.tolist()
        )

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.shape, *self.values.ravel().tolist()))
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Diagram, (self.shape, self.values)

    def __repr__(self) -> str:
        return (
            f"Diagram({self.shape.meta.sketch(self.variables, lambda slot: numbers.show(self.values[slot]))})"
        )


def lift(value: Any) -> Diagram:
    """A diagram as it is, and anything else as a constant."""
    return value if isinstance(value, Diagram) else Diagram.constant(value)


def positions_of(variable: Variable) -> Diagram:
    """The function that gives the position of the variable's value in its domain."""
    return Diagram.table(variable, range(variable.arity))


def align(diagrams: Sequence[Diagram]) -> tuple[MADD, list[Vector]]:
    """One structure for all the diagrams, and each one's vector on it."""
    varying = [diagram.shape for diagram in diagrams if diagram.shape.variables]
    shape = varying[0] if varying else CONSTANT
    sources: Iterator[Any] | None = None
    if any(other != shape for other in varying[1:]):
        shape, rows = computed_table.product(varying)
        sources = iter(rows)

    def on_shape(diagram: Diagram) -> Vector:
        if diagram.is_constant:
            return diagram.values.repeat(shape.slots, axis=0)
        return diagram.values if sources is None else diagram.values[next(sources)]

    return shape, [on_shape(diagram) for diagram in diagrams]


def combine(function: Callable[..., Any], *diagrams: Diagram) -> Diagram:
    """The diagram of `function(*diagrams)`, for any function of their values."""
    shape, vectors = align(diagrams)
    return Diagram.of(shape, map(function, *(each.tolist() for each in vectors)))


def reduce(symbol: str, diagrams: Iterable[Diagram], neutral: Any) -> Diagram:
    """An associative operator over many diagrams, paired as a balanced tree to keep the parts small."""
    ordered = sorted(diagrams, key=lambda diagram: diagram.variables[0].rank if diagram.variables else ())
    return in_pairs(lambda a, b: a.apply(symbol, b), ordered) if ordered else Diagram.constant(neutral)


@cache
def _single_test(arity: int) -> MMADD:
    return MMADD([arity], [0], ~np.array(branch_order(arity)))
