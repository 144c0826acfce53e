"""SPUDD's decision trees, as diagrams."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property

from madd.base.variables import Role, Variable, spell
from madd.formats.spudd.initial import InitialFactor
from madd.formats.spudd.leaves import Weights, error_of, numbers_in, rounded, value_of, weight_at
from madd.formats.spudd.scanner import END, Scanner
from madd.meta.diagram import Diagram, combine, reduce
from madd.meta.numbers import NUMERAL, TOO_LONG, Number, divide, exact, is_too_long, show
from madd.meta.order import by_rank
from madd.model.dbn import along, primed
from madd.model.distribution import FLOAT_SLACK, Distribution, Rescalings, rounding_error
from madd.runtime import limits
from madd.runtime.errors import InputError, placed, unknown

MAX_DEPTH = 250
NARROW = 8  # values; the predefined trees of a variable with more are Weights

_ZERO = exact("0")

Test = tuple[Variable, tuple[int, ...]]


class Trees:
    """Reads trees into one graph of numbers, in which equal subtrees are one node.

    A probability vector is a test of its variable's next value, so that both notations meet.
    """

    def __init__(self, scanner: Scanner, declared: Mapping[Variable, Sequence[int]], labelled: bool) -> None:
        """`declared` has the positions of each variable's values, in the order in which the file lists them."""
        self.unnormalised = False
        self.rescalings = Rescalings()
        self._in = scanner
        self._labelled = labelled  # False in the old dialect
        self._declared = declared
        self._longest = max(map(len, self._declared), default=0)
        self._variables = {x.name: x for x in declared}
        # Next values are auxiliary here, to come last as they do in the files' trees, which then need no reordering.
        self._next = {x: Variable(f"{x}'", x.values, x.number, Role.AUXILIARY) for x in declared}
        self._variables |= {x.name: x for x in self._next.values()}
        self._nodes: list[Test | Number] = []
        self._numbers: dict[Test | Number, int] = {}
        self._leaves: dict[str, int] = {}
        self._exact = cache(lambda diagram: diagram.map(value_of))
        self._named: dict[str, int] = {}
        self._read: dict[tuple[str, str | None], tuple[Diagram, int]] = {}

    def define(self, name: str) -> None:
        """Read a tree that later ones may refer to."""
        self._named[name] = self._tree(None, 0, whole=False)
        self._read.clear()

    def summands(self) -> list[Diagram]:
        """A function of the state, as the terms of its outermost sum."""
        return [self._exact(self._once(None)[0]) for _ in self._operands("+")]

    def factors(self) -> list[InitialFactor]:
        """A function of the state, as the factors of its outermost product."""
        factors = []
        for offset in self._operands("*"):
            diagram, root = self._once(None)
            tests, waiting = {}, [root]
            while waiting:
                if (node := waiting.pop()) not in tests and (test := self._test_of(node, sparse=True)):
                    tests[node] = test[0]
                    waiting += test[1]
            factors.append(InitialFactor(offset, diagram, self._next.keys() & tests.values()))
        return factors

    def _operands(self, symbol: str, depth: int = 0) -> Iterator[int]:
        """Stops at each operand of an outermost sum or product, for the caller to read it."""
        scanner = self._in
        if scanner.token[:1] + scanner.token[-1:] != "[" + symbol:
            yield scanner.start
            return
        self._limit(depth)
        scanner.take()
        yield from self._operands(symbol, depth + 1)
        while not scanner.skip("]"):
            yield from self._operands(symbol, depth + 1)

    def table(self, variable: Variable) -> Diagram:
        """The distributions of a variable's next value."""
        return self._once(variable)[0]

    def _once(self, variable: Variable | None) -> tuple[Diagram, int]:
        """The next tree's diagram and node. Files repeat most trees in every action, so each text is parsed once."""
        scanner = self._in
        start, text = scanner.start, scanner.bracketed()
        if text is not None and (text, variable) in self._read:
            scanner.jump(start + len(text))
            return self._read[text, variable]
        limits.check("reading the model")
        root = self._tree(variable, 0, whole=True)
        with placed(lambda: scanner.place(start)):
            diagram = self._diagram(root) if variable is None else self._distributions(variable, root, start)
            if variable is None and (ahead := [x for x in diagram.variables if x not in self._next]):
                raise InputError(f"expected a function of the current state, found a test of {ahead[0]}")
        if text is not None:
            self._read[text, variable] = diagram, root
        return diagram, root

    def _distributions(self, variable: Variable, root: int, start: int) -> Diagram:
        weights, ahead = self._diagram(root, sparse=True), self._next[variable]
        is_sparse = all(isinstance(leaf, Weights) and leaf.variable is variable for leaf in weights.values)
        if is_sparse and ahead not in weights.variables:
            table = weights.map(lambda leaf: self._distribution(variable, leaf.nonzero, start))
        elif self._labelled or ahead in weights.variables:
            weights = self._diagram(root) if _weighed([weights]) else weights
            table = along(
                ahead, weights, lambda column: self._distribution(variable, dict(enumerate(column)), start)
            )
        else:
            table = weights.map(lambda leaf: Distribution.bernoulli(value_of(leaf)))
        return table.rename(self._primed) if any(x not in self._next for x in table.variables) else table

    @cached_property
    def _primed(self) -> dict[Variable, Variable]:
        return {ahead: primed(variable) for variable, ahead in self._next.items()}

    def _distribution(self, variable: Variable, leaves: Mapping[int, Number], start: int) -> Distribution:
        weights = {i: value_of(leaf) for i, leaf in leaves.items()}
        total, slack = sum(weights.values()), 0.0
        if self.unnormalised and total > 0:
            weights = {i: divide(weight, total) for i, weight in weights.items()}
        elif total != 1:
            slack = FLOAT_SLACK + sum(map(error_of, leaves.values()))
            self.rescalings.add(total, lambda: f"at line {self._in.place(start).line}")
        try:
            return Distribution.checked(weights.items(), slack)
        except InputError as error:
            listed = " ".join(show(weights.get(i, 0)) for i in self._declared[variable][:12])
            raise InputError(f"{error.reason}, for {variable} ({listed})") from None

    def _tree(self, subject: Variable | None, depth: int, whole: bool) -> int:
        """The next tree. It gives the chances of `subject`, if any: all of them if `whole`, else a part."""
        scanner, start = self._in, self._in.start
        self._limit(depth)
        if scanner.token[:1] == "[" and scanner.token[-1] in "+*":
            symbol = scanner.take()[-1]
            operands = [self._tree(subject, depth + 1, whole=False)]
            while not scanner.skip("]"):
                operands.append(self._tree(subject, depth + 1, whole=False))
            diagrams = [self._diagram(each, sparse=True) for each in operands]
            if len(_weighed(diagrams)) > 1:  # the weights of different variables do not combine
                diagrams = list(map(self._diagram, operands))
            result = reduce(symbol, diagrams, None)
            if symbol == "*" and any(map(is_too_long, map(value_of, numbers_in(result.values)))):
                raise scanner.error(TOO_LONG, start)
            return self._graph(result)
        if scanner.token[:1] + scanner.token[-1:] == "[#":
            return self._normalised(subject, depth)
        scanner.expect("(", "to open a tree")
        head = scanner.token
        if head[:1] in ("(", "["):
            node = self._tree(subject, depth + 1, whole)
        elif head in self._leaves or NUMERAL.fullmatch(head):
            node = self._leaf(subject, start)
        else:
            offset, name = scanner.start, scanner.name("a variable, a number or the name of a tree")
            if scanner.token == END:
                raise scanner.expected("the rest of the tree")
            if scanner.token == ")":
                node = self._reference(name, offset)
            elif name not in self._variables:
                raise unknown("variable", name, self._variables, scanner.place(offset))
            else:
                variable = self._variables[name]
                node = self._node((variable, self._branches(variable, subject, depth, whole, start)))
        scanner.expect(")", "to close the tree")
        if whole and subject is not None:
            self._check(subject, node, start)
        return node

    def _normalised(self, subject: Variable | None, depth: int) -> int:
        """`[# x' tree]` is the tree divided by its sum over the next values of x."""
        scanner, start = self._in, self._in.start
        scanner.take()
        if scanner.token[-1:] != "'" or scanner.token not in self._variables:
            raise scanner.expected("a next value, such as x', to normalise over")
        ahead = self._variables[scanner.take()]
        tree = self._tree(subject or self._variables[ahead[:-1]], depth + 1, whole=False)
        scanner.expect("]", "to close the normalised tree")
        weights = self._diagram(tree).map(value_of)
        if (least := min(weights.values)) < 0:
            raise scanner.error(f"expected weights of zero or more, found {show(least)}", start)
        result = combine(
            lambda weight, total: weight and divide(weight, total), weights, weights.sum_out(ahead)
        )
        if any(map(is_too_long, result.values)):
            raise scanner.error(TOO_LONG, start)
        return self._graph(result)

    def _branches(
        self, variable: Variable, subject: Variable | None, depth: int, whole: bool, start: int
    ) -> tuple[int, ...]:
        scanner = self._in
        whole = whole and (subject is None or variable is not self._next[subject])
        if not self._labelled:
            then = self._tree(subject, depth + 1, whole)
            if scanner.token == ")":
                raise scanner.error(f"the test of {variable} has no branch for false", start)
            return self._tree(subject, depth + 1, whole), then
        children: list[int | None] = [None] * variable.arity
        while scanner.skip("("):
            offset = scanner.start
            try:
                position = variable.position(scanner.name(f"a value of {variable}"))
            except InputError as error:
                raise error.at(scanner.place(offset)) from None
            if children[position] is not None:
                raise scanner.error(
                    f"{variable} has two branches for {spell(variable.values[position])}", offset
                )
            children[position] = self._tree(subject, depth + 1, whole)
            scanner.expect(")", "to close the branch")
        if scanner.token != ")":
            raise scanner.expected(f"a branch of {variable} or ')'")
        if None in children:
            missing = spell(variable.values[children.index(None)])
            raise scanner.error(f"the test of {variable} has no branch for {missing}", start)
        return tuple(children)  # type: ignore[arg-type]

    def _leaf(self, subject: Variable | None, start: int) -> int:
        scanner, leaves = self._in, []
        while scanner.token != ")":
            numeral = scanner.token
            if numeral not in self._leaves:
                try:
                    self._leaves[numeral] = self._node(rounded(exact(numeral), rounding_error(numeral)))
                except InputError:
                    raise scanner.expected("a number or ')'") from None
            leaves.append(self._leaves[scanner.take()])
        if len(leaves) == 1:
            return leaves[0]
        if subject is None or len(leaves) != subject.arity:
            wanted = "one number" if subject is None else f"{subject.arity} probabilities for {subject}"
            raise scanner.error(f"expected {wanted}, found {len(leaves)}", start)
        by_position = sorted(zip(self._declared[subject], leaves))
        return self._node((self._next[subject], tuple(leaf for _, leaf in by_position)))

    def _check(self, subject: Variable, node: int, start: int) -> None:
        """Check a distribution where it is written, so that an error can point there."""
        content = self._nodes[node]
        with placed(lambda: self._in.place(start)):
            if not isinstance(content, tuple):
                if not self._labelled:
                    Distribution.bernoulli(value_of(content))
            elif content[0] is self._next[subject]:
                leaves = [self._nodes[child] for child in content[1]]
                weights = list(map(value_of, leaves))
                are_numbers = {tuple, Weights}.isdisjoint(map(type, weights))
                if are_numbers and (sum(weights) != 1 or min(weights) < 0):
                    self._distribution(subject, dict(enumerate(leaves)), start)

    def _reference(self, name: str, offset: int) -> int:
        if name not in self._named:
            self._named[name] = self._predefined(name, offset)
        return self._named[name]

    def _predefined(self, name: str, offset: int) -> int:
        """`SAMEx` keeps the value of x, and `xv` sets it to v."""
        one = exact("1")

        def becomes(variable: Variable, position: int) -> int:
            leaf = self._node(Weights(variable, [(position, one)]))
            return leaf if variable.arity > NARROW else self._node(self._test_of(leaf, sparse=False))

        heads = {name.removeprefix("SAME"), *(name[:end] for end in range(min(len(name), self._longest + 1)))}
        for variable in sorted(
            (self._variables[x] for x in heads if x in self._variables and x[-1] != "'"), key=by_rank
        ):
            if name == f"SAME{variable}":
                return self._node((variable, tuple(becomes(variable, i) for i in range(variable.arity))))
            if name.startswith(variable):
                with suppress(InputError):
                    return becomes(variable, variable.position(name[len(variable) :]))
        if name in self._variables:
            raise self._in.error(f"the test of {name} has no branches", offset)
        raise unknown("tree", name, self._named, self._in.place(offset))

    def _limit(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._in.error(f"the tree is nested deeper than the limit of {MAX_DEPTH}")

    def _node(self, content: Test | Number) -> int:
        number = self._numbers.setdefault(content, len(self._nodes))
        if number == len(self._nodes):
            self._nodes.append(content)
        return number

    def _test_of(self, node: int, sparse: bool) -> Test | None:
        """A node's test. Unless `sparse`, weights count as the test that they stand for."""
        content = self._nodes[node]
        if sparse or not isinstance(content, Weights):
            return content if isinstance(content, tuple) else None
        row = (weight_at(content, i) or _ZERO for i in range(content.variable.arity))
        return self._next[content.variable], tuple(map(self._node, row))

    def _diagram(self, root: int, sparse: bool = False) -> Diagram:
        return Diagram.from_graph(root, lambda node: self._test_of(node, sparse), self._nodes.__getitem__)

    def _graph(self, diagram: Diagram) -> int:
        leaves = map(self._node, diagram.values)
        return diagram.shape.fold(leaves, lambda variable, children: self._node((variable, tuple(children))))


def _weighed(diagrams: Sequence[Diagram]) -> set[Variable]:
    """The variables whose Weights stand in these diagrams."""
    return {x.variable for diagram in diagrams for x in diagram.values if isinstance(x, Weights)}
