"""Diagrams without their values (MADDs), and without their variable names either (MMADDs)."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from madd.base.variables import BOOLEAN, Variable
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown

Indices = NDArray[np.integer[Any]]
Node = TypeVar("Node", bound=Hashable)
Result = TypeVar("Result")


class Home(Protocol):
    """The manager that a structure was split off, and to which binding returns."""

    def lookup(self, name: str) -> Variable | None: ...

    def bind(self, shape: "MADD", values: Any) -> Any: ...


def branch_order(arity: int) -> Sequence[int]:
    """The order in which canonical numbering takes a node's branches: "then" comes before "else"."""
    return (1, 0) if arity == 2 else range(arity)


class MMADD:
    """The shape of a diagram with neither its values nor its variables' names: a third-order diagram.

    `MADD.split` makes one. Its leaves are numbered slots, and its variables are numbered placeholders, with so
    many values as `arities` says. Two are equal if they have the same shape.

    Node i tests placeholder `levels[i]`, and its children, one per value, start at `children[starts[i]]`.
    A child is an earlier node, or `~slot`. Every placeholder is tested, in rising order along each path. Nodes are
    numbered as a depth-first walk leaves them, and slots as it meets them, so equal shapes have equal arrays.
    """

    def __init__(self, arities: Iterable[int], levels: Any, children: Any, home: Home | None = None) -> None:
        self.arities = tuple(arities)
        self.levels: Indices = np.asarray(levels, np.int32)
        self.children: Indices = np.asarray(children, np.int32)
        self.home = home

    @property
    def root(self) -> int:
        """The number of the root, which is the last node; or -1, the only slot, for a constant."""
        return len(self.levels) - 1

    @cached_property
    def slots(self) -> int:
        """The number of slots."""
        return -int(self.children.min(initial=-1))

    @property
    def size(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.levels) + self.slots

    @property
    def nbytes(self) -> int:
        """The memory that its arrays take."""
        return self.levels.nbytes + self.children.nbytes

    @cached_property
    def starts(self) -> Indices:
        """Where each node's children start in `children`, and where the last ones end."""
        widths = np.array(self.arities, np.int64)[self.levels]
        return np.concatenate(([0], widths.cumsum()))

    @cached_property
    def digest(self) -> bytes:
        """A collision-proof name for the shape, the same in every process."""
        head = np.array((len(self.arities), len(self.levels), *self.arities), "<i4")
        parts = (head, self.levels.astype("<i4", copy=False), self.children.astype("<i4", copy=False))
        return blake2b(b"".join(part.tobytes() for part in parts), digest_size=24).digest()

    def nodes(self) -> list[tuple[int, list[int]]]:
        """Each node's placeholder and children, children first."""
        children, starts = self.children.tolist(), self.starts.tolist()
        return [(level, children[starts[i] : starts[i + 1]]) for i, level in enumerate(self.levels.tolist())]

    def bind(self, names: Sequence[str] | Mapping[int, str]) -> "MADD":
        """The MADD whose placeholders have these names, from the root down."""
        if isinstance(names, Mapping):
            names = [names[i] for i in range(len(self.arities)) if i in names]
        if len(names) != len(self.arities) or len(set(names)) < len(names):
            raise InputError(f"expected {len(self.arities)} different names, found {list(names)}")
        return MADD(self, tuple(self._variable(i, name) for i, name in enumerate(names)), self.home)

    def anonymous(self) -> "MADD":
        """The MADD whose variables are called x1, x2, and so on."""
        return MMADD(self.arities, self.levels, self.children).bind(
            [f"x{i + 1}" for i in range(len(self.arities))]
        )

    def _variable(self, placeholder: int, name: str) -> Variable:
        arity = self.arities[placeholder]
        variable = name if isinstance(name, Variable) else self.home.lookup(name) if self.home else None
        if variable is None:
            return Variable(name, BOOLEAN if arity == 2 else range(arity), placeholder)
        if variable.arity != arity:
            raise InputError(
                f"placeholder {placeholder} has {arity} values, but '{name}' has {variable.arity}"
            )
        return variable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MMADD) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return MMADD, (self.arities, self.levels, self.children)

    def __repr__(self) -> str:
        return f"MMADD({self.sketch(self.anonymous().variables)})"

    def sketch(
        self, names: Sequence[Variable], leaf: Callable[[int], str] = lambda slot: f"v{slot + 1}"
    ) -> str:
        """One line of conditionals, with `names` for placeholders and `leaf(slot)` for slots; or else its size."""
        summary = f"{len(self.levels):,} nodes and {self.slots:,} leaves over {len(names)} variables"
        if len(self.children) > 40:
            return summary
        texts: list[str] = []
        for level, children in self.nodes():
            name = names[level]
            parts = [leaf(~child) if child < 0 else f"({texts[child]})" for child in children]
            if name.is_boolean:
                texts.append(f"{name} ? {parts[1]} : {parts[0]}")
            else:
                texts.append(f"{name} is {', '.join(f'{v}: {part}' for v, part in zip(name.values, parts))}")
            if len(texts[-1]) > 160:
                return summary
        return texts[-1] if texts else leaf(0)


class MADD:
    """The shape of a diagram without its values: a second-order diagram, whose leaves are numbered slots.

    `ADD.split` makes one, and `bind` fills it again. It tests the `variables`, from the root down, in the way
    that the MMADD `meta` says. Two are equal if they have the same shape over the same variables.
    """

    __slots__ = ("home", "meta", "variables")

    def __init__(self, meta: MMADD, variables: tuple[Variable, ...], home: Home | None = None) -> None:
        self.meta = meta
        self.variables = variables
        self.home = home

    @property
    def slots(self) -> int:
        """The number of slots."""
        return self.meta.slots

    @property
    def size(self) -> int:
        """The number of nodes, leaves included."""
        return self.meta.size

    def split(self) -> tuple[MMADD, tuple[Variable, ...]]:
        """The MMADD, and the name of each of its placeholders."""
        meta = self.meta
        return MMADD(meta.arities, meta.levels, meta.children, self.home), self.variables

    def bind(self, values: Any, manager: Home | None = None) -> Any:
        """The ADD with these values in its slots, in `manager` or else in the one that this came from."""
        home = manager or self.home
        if home is None:
            raise InputError("this MADD came from no manager: pass one, or use madd.Diagram(shape, values)")
        return home.bind(self, values)

    def relabel(self, names: Mapping[str, str]) -> "MADD":
        """The same shape with some variables under other names."""
        for name in names:
            if name not in self.variables:
                raise unknown("variable", name, self.variables)

        def renamed(old: Variable) -> str:
            new = names.get(old, old)
            known = isinstance(new, Variable) or (self.home is not None and self.home.lookup(new) is not None)
            return new if known else Variable(new, old.values, old.number, old.role)

        return self.split()[0].bind([renamed(variable) for variable in self.variables])

    def slot(self, assignment: Mapping[str, Any]) -> int:
        """The number of the slot that an `assignment` of values to variables leads to."""

        def position(variable: Variable) -> int:
            if variable not in assignment:
                raise InputError(f"the assignment gives no value to '{variable}'")
            return variable.position(assignment[variable])

        return self.descend(position)

    def descend(self, position: Callable[[Variable], int]) -> int:
        """The slot at the end of the path that takes the branch `position(variable)` at each test."""
        meta, node = self.meta, self.meta.root
        while node >= 0:
            node = meta.children[meta.starts[node] + position(self.variables[meta.levels[node]])]
        return ~int(node)

    def first_path(self, values: Any) -> dict[Variable, int]:
        """The positions on the first path to a slot that is not 0, given distinct `values` for the slots."""
        meta, node, positions = self.meta, self.meta.root, {}
        zero = ~[*values.tolist(), 0].index(0)
        while node >= 0:
            children = meta.children[meta.starts[node] : meta.starts[node + 1]]
            position = int((children != zero).argmax())
            positions[self.variables[meta.levels[node]]], node = position, children[position]
        return positions

    def fold(self, leaves: Iterable[Result], test: Callable[[Variable, list[Result]], Result]) -> Result:
        """The root's result, if the slots' are `leaves` and a node's is `test(variable, its children's results)`."""
        slots = list(leaves)
        inner: list[Result] = []
        for level, children in self.meta.nodes():
            below = [inner[child] if child >= 0 else slots[~child] for child in children]
            inner.append(test(self.variables[level], below))
        return (inner or slots)[-1]

    def paths(self) -> Iterator[tuple[dict[str, Any], int]]:
        """Every path, as the values that it tests and the slot that it ends in."""
        nodes = self.meta.nodes()
        stack: list[tuple[int, dict[str, Any]]] = [(self.meta.root, {})]
        while stack:
            node, path = stack.pop()
            if node < 0:
                yield path, ~node
                continue
            level, children = nodes[node]
            variable = self.variables[level]
            for i in reversed(branch_order(len(children))):
                stack.append((children[i], {**path, variable.name: variable.values[i]}))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, MADD)
            and self.variables == other.variables
            and self.meta == other.meta
            and all(x.values == y.values for x, y in zip(self.variables, other.variables))
        )

    def __hash__(self) -> int:
        return hash((self.meta.digest, self.variables))

    def __reduce__(self) -> tuple[Any, ...]:
        return MADD, (self.meta, self.variables)

    def __repr__(self) -> str:
        return f"MADD({self.meta.sketch(self.variables)})"


LEAF = MMADD((), (), ())
CONSTANT = MADD(LEAF, ())


def trace(
    root: Node, branches: Callable[[Node], tuple[Variable, Sequence[Node]] | None]
) -> tuple[MADD, list[Node]]:
    """The structure of any graph of tests, and the node that each of its slots stands for.

    `branches(node)` is the node's variable and one child per value, or None for a leaf. The graph need
    not be reduced. The result is ordered by rank only if the graph is.
    """
    numbers: dict[Node, int] = {}
    unique: dict[tuple[Any, ...], int] = {}
    leaves: list[Node] = []
    stack: list[tuple[Any, Any, Iterator[Node]]] = [
        (None, None, iter([root]))
    ]  # with the children still to visit
    while stack:
        for child in stack[-1][2]:
            if child in numbers:
                continue
            if (test := branches(child)) is not None:
                stack.append((child, test, map(test[1].__getitem__, branch_order(len(test[1])))))
                break
            numbers[child] = ~len(leaves)
            leaves.append(child)
        else:
            node, test, _ = stack.pop()
            if test is not None:
                below = tuple(map(numbers.__getitem__, test[1]))
                redundant = below.count(below[0]) == len(below)
                numbers[node] = below[0] if redundant else unique.setdefault((test[0], below), len(unique))
                if not len(numbers) & 0xFFF:
                    limits.check("walking a diagram")
    variables = tuple(sorted({variable for variable, _ in unique}, key=lambda variable: variable.rank))
    level = {variable: i for i, variable in enumerate(variables)}
    levels = tuple([level[variable] for variable, _ in unique])
    children = tuple([child for _, below in unique for child in below])
    meta = (_recurring if len(children) < 1000 else MMADD)(
        tuple([x.arity for x in variables]), levels, children
    )
    return MADD(meta, variables), leaves


_recurring = lru_cache(256)(MMADD)  # small shapes recur, and so share what is computed about them


def named(shape: MADD | MMADD) -> MADD:
    """A MADD as it is, and an MMADD with made-up names."""
    return shape if isinstance(shape, MADD) else shape.anonymous()
