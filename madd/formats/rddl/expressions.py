"""Checks the types of an expression, and turns it into a function from bindings to ground terms."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any

from madd.formats.rddl.bindings import Binding, bindings
from madd.formats.rddl.distributions import LAWS
from madd.formats.rddl.instance import NUMERIC, Fluent, Instance, Objects, arity_reason
from madd.formats.rddl.syntax import COMPARISONS, Node, Word, bracket_advice
from madd.meta.numbers import Expression, divide, exact, substitute
from madd.model.distribution import FLOAT_SLACK
from madd.model.expressions.functions import (
    DISCRETE_SLACK,
    FUNCTIONS,
    PICKS,
    discrete,
    divided,
    if_positive,
    named,
)
from madd.model.expressions.tails import unbounded
from madd.model.expressions.terms import (
    Call,
    Term,
    auxiliary,
    call,
    cases,
    chain,
    is_random,
    lookup,
    relation,
)
from madd.model.expressions.values import CHAINS, Lottery, Undefined
from madd.runtime.errors import InputError, unknown

Type = str | frozenset[str]  # one of NUMERIC, or the objects that an expression can be
Scope = dict[str, Type]
Code = Callable[[Binding], Any]
Typed = tuple[Code, Type]

_AGGREGATES = {"forall": "and", "exists": "or", "sum": "+", "prod": "*", "avg": "+"} | {
    name: name[:3] for name in ("min", "max", "minimum", "maximum")
}


def _scope_advice(node: Node) -> str:
    """What to do about a number that ends in an aggregate whose body has swallowed a comparison."""
    last = None
    while node.kind in ("aggregate", "+", "*", "/", "neg"):
        last, node = node.word if node.kind == "aggregate" else last, node.parts[-1]
    if last is None or not any(each.kind in COMPARISONS for each in node.walk()):
        return ""
    return (
        f"; the body of '{last}' reaches as far to the right as it can, "
        f"so put the {last} in brackets to compare it: [{last}_{{...}} ...] <= 1"
    )


class Expressions:
    """`atom(fluent, primed, objects)` gives the term of a fluent that is not static."""

    def __init__(self, instance: Instance, atom: Callable[[Fluent, bool, Objects], Any]) -> None:
        self._instance, self._atom = instance, atom
        self._members = {name: frozenset(objects) for name, objects in instance.types.items()}
        self._objects = frozenset().union(*self._members.values())
        self._draws = 0
        self.has_tails = False  # whether some distribution has infinitely many outcomes

    def type_named(self, name: str) -> Type:
        return name if name in NUMERIC else self._members[name]

    def expect(self, node: Node, scope: Scope, wanted: Type) -> Code:
        code, found = self.compile(node, scope)
        self._require(node, found, wanted)
        return code

    def compile(self, node: Node, scope: Scope) -> Typed:
        kind = node.kind
        if kind == "constant":
            value = node.detail
            number = value if value % 1 else int(value)
            return lambda _: number, {bool: "bool", int: "int"}.get(type(value), "real")
        if kind in CHAINS:
            codes, widest = self._operands(node, scope, "bool" if kind in ("and", "or") else "real")
            return self._chain(kind, codes), "bool" if kind in ("and", "or") else widest
        if kind == "neg":
            codes, widest = self._operands(node, scope, "real")
            return self._chain("*", [*codes, lambda _: -1]), widest
        if kind in ("not", "=>", "<=>"):
            first, *rest = self._operands(node, scope, "bool")[0]
            if kind == "<=>":
                return lambda binding: relation("==", first(binding), rest[0](binding)), "bool"
            return self._chain("or", [lambda binding: relation("not", first(binding)), *rest]), "bool"
        match kind:
            case "name":
                return self._name(node, scope)
            case "aggregate":
                return self._aggregate(node, scope)
            case "if":
                return self._if(node, scope)
            case "switch":
                return self._switch(node, scope)
            case "discrete":
                return self._discrete(node, scope)
        return (self._comparison if kind in COMPARISONS else self._function)(node, scope)

    def _operands(self, node: Node, scope: Scope, wanted: Type) -> tuple[list[Code], Type]:
        """The codes of a node's parts, and the type of their sum."""
        typed = [self.compile(part, scope) for part in node.parts]
        for part, (_, found) in zip(node.parts, typed):
            self._require(part, found, wanted)
        return [code for code, _ in typed], "real" if any(found == "real" for _, found in typed) else "int"

    def _chain(self, operator: str, codes: list[Code]) -> Code:
        return codes[0] if len(codes) == 1 else lambda b: chain(operator, (code(b) for code in codes))

    def _require(self, node: Node, found: Type, wanted: Type) -> None:
        if isinstance(found, str) and isinstance(wanted, str):
            fits = found == "bool" or wanted != "bool"
        else:
            fits = isinstance(found, frozenset) and isinstance(wanted, frozenset) and found <= wanted
        if not fits:
            advice = _scope_advice(node) if wanted == "bool" else ""
            raise node.word.error(f"expected {self._describe(wanted)}, found {self._describe(found)}{advice}")

    def _describe(self, found: Type) -> str:
        if isinstance(found, str):
            return "a truth value" if found == "bool" else "a number"
        name = self._owner(found)
        return f"a value of type {name}" if name else "objects of several types"

    def _owner(self, found: frozenset[str]) -> str | None:
        """The smallest type that holds these objects."""
        holders = (name for name, members in self._members.items() if found <= members)
        return min(holders, key=lambda name: len(self._members[name]), default=None)

    def _name(self, node: Node, scope: Scope) -> Typed:
        word = node.word
        if word[0] == "?":
            if word not in scope:
                raise unknown("variable", word, scope, word.place)
            return itemgetter(word), scope[word]
        fluent, name = self._instance.fluents.get(word.removesuffix("'")), word.lstrip("@")
        if name in self._objects and not node.parts and (fluent is None or fluent.parameters):
            return lambda _: name, frozenset([name])
        if fluent is None:
            if node.parts and word in (*FUNCTIONS, "min", "max"):
                raise word.error(bracket_advice(word))
            known = (
                [f"@{each}" for each in sorted(self._objects)] if word[0] == "@" else self._instance.fluents
            )
            raise unknown("value" if word[0] == "@" else "fluent", word, known, word.place)
        primed = word[-1] == "'"
        if primed and fluent.kind != "state-fluent":
            raise word.error(f"only a state fluent has a next value, and '{fluent.name}' is a {fluent.kind}")
        if len(node.parts) != len(fluent.parameters):
            raise word.error(arity_reason(fluent, len(node.parts)))
        codes = [self.expect(part, scope, self._members[t]) for part, t in zip(node.parts, fluent.parameters)]
        atom = fluent.value if fluent.kind == "non-fluent" else partial(self._atom, fluent, primed)
        if all(part.word[0] in "?@" for part in node.parts):
            return lambda b: atom(tuple([code(b) for code in codes])), self.type_named(fluent.type)
        return lambda b: self._indirect(fluent, atom, [c(b) for c in codes]), self.type_named(fluent.type)

    def _indirect(self, fluent: Fluent, atom: Callable[[Objects], Any], arguments: list[Any]) -> Any:
        """A fluent whose arguments may depend on the state: a case for each of their values."""
        for position, argument in enumerate(arguments):
            if type(argument) in (Term, Lottery, Undefined):
                argument = self._once(argument)
                parts: list[Any] = []
                for name in self._instance.types[fluent.parameters[position]]:
                    fixed = [*arguments[:position], name, *arguments[position + 1 :]]
                    parts += relation("==", argument, name), self._indirect(fluent, atom, fixed)
                return cases(parts[:-2] + parts[-1:])
        return atom(tuple(arguments))

    def _once(self, term: Any) -> Any:
        """A term that is drawn once, however often it is then tested."""
        self._draws += is_random(term)
        return auxiliary(self._draws, term)

    def _comparison(self, node: Node, scope: Scope) -> Typed:
        (left, one), (right, other) = (self.compile(part, scope) for part in node.parts)
        symbol, word = node.kind.replace("~", "!"), node.word
        if isinstance(one, str) or isinstance(other, str):
            self._require(node.parts[1], other, "real" if isinstance(one, str) else one)
        elif (owner := self._owner(one | other)) is None:
            raise word.error(f"cannot compare {self._describe(one)} with {self._describe(other)}")
        elif symbol not in ("==", "!="):  # objects are ordered as they are listed
            order = self._instance.types[owner]
            return lambda b: relation(symbol, *(lookup(c(b), order, 0) for c in (left, right))), "bool"

        def code(binding: Binding) -> Any:
            try:
                return relation(symbol, left(binding), right(binding))
            except InputError as error:  # an open parameter
                raise error.at(word.place) from None

        return code, "bool"

    def _function(self, node: Node, scope: Scope) -> Typed:
        word = node.word
        if word in ("KronDelta", "DiracDelta"):
            return self.compile(node.parts[0], scope)
        if node.kind == "distribution" and word in LAWS:
            return self._unbounded(node, self._operands(node, scope, "real")[0])
        if word not in FUNCTIONS:
            if node.kind == "distribution":
                reason = "has no mean, and " * (word == "Cauchy")
                raise word.error(f"the distribution '{word}' {reason}is not supported")
            if word in self._instance.fluents:
                raise word.error(f"a fluent takes its arguments in round brackets: write {word}(...)")
            raise unknown("function", word, [*FUNCTIONS, "min", "max"], word.place)
        codes, widest = self._operands(node, scope, "real")
        _, arity, result = FUNCTIONS[word]
        if len(codes) != arity:
            raise word.error(f"'{word}' takes {arity} argument{'s' * (arity != 1)}, found {len(codes)}")
        apply = partial(divided if word == "/" else call, self._call(word))
        return lambda binding: apply(*[code(binding) for code in codes]), result or widest

    def _unbounded(self, node: Node, codes: list[Code]) -> Typed:
        law, place, self.has_tails = LAWS[node.word], cache(lambda: node.word.place), True

        def code(binding: Binding) -> Any:
            self._draws += 1
            return unbounded(law, *[each(binding) for each in codes], place=place)

        return code, "int" if law.pmf else "real"

    def _aggregate(self, node: Node, scope: Scope) -> Typed:
        word, instance = node.word, self._instance
        if word not in _AGGREGATES and word not in PICKS:
            raise unknown("aggregation", word, [*_AGGREGATES, *PICKS], word.place)
        ranges = {variable: instance.objects(type_name) for variable, type_name in node.detail}
        if len(ranges) < len(node.detail):
            raise word.error(f"'{word}' binds a variable twice")
        inner = scope | {variable: self._members[type_name] for variable, type_name in node.detail}
        is_logical = word in ("forall", "exists")
        (body,), widest = self._operands(node, inner, "bool" if is_logical else "real")
        count = math.prod(map(len, ranges.values()))
        if not count and word not in ("forall", "exists", "sum", "prod"):
            raise word.error(f"'{word}' ranges over a type that has no objects")
        if word in PICKS:
            if len(ranges) != 1:
                raise word.error(f"'{word}' takes one variable, found {len(ranges)}")
            ((variable, labels),) = ranges.items()
            function = self._call(word, tuple(labels))
            return lambda b: call(function, *[body(b | {variable: x}) for x in labels]), inner[variable]
        operator = _AGGREGATES[word]
        extend = bindings(node, CHAINS[operator][1], instance)
        outer = (
            sorted({each.word for each in node.walk() if each.word in scope} - set(ranges)) if scope else []
        )
        known: dict[Objects, Any] = {}

        def code(binding: Binding) -> Any:
            key = tuple([binding[variable] for variable in outer])
            if key in known:
                return known[key]
            draws = self._draws
            term = chain(operator, map(body, extend(binding)))
            if draws == self._draws:  # else the next use needs draws of its own
                known[key] = term
            return term

        if word == "avg":
            return self._chain("*", [code, lambda _: divide(1, count)]), "real"
        return code, "bool" if is_logical else widest

    def _if(self, node: Node, scope: Scope) -> Typed:
        tests = [self.expect(part, scope, "bool") for part in node.parts[:-1:2]]
        branches, result = self._branches([*node.parts[1::2], node.parts[-1]], scope)
        codes = [*(code for pair in zip(tests, branches) for code in pair), branches[-1]]
        return lambda binding: cases(codes, lambda code: code(binding)), result

    def _switch(self, node: Node, scope: Scope) -> Typed:
        subject, found = self.compile(node.parts[0], scope)
        if isinstance(found, str):
            raise node.word.error(f"expected a switch on an object, found {self._describe(found)}")
        branches, result = self._branches(node.parts[1:], scope)
        members = self._members.get(self._owner(found) or "", found)
        listed = [(self.expect(x, scope, members), code) for x, code in zip(node.detail, branches) if x]
        defaults = [code for label, code in zip(node.detail, branches) if label is None]
        names = [label.word.lstrip("@") if label else "default" for label in node.detail]
        if twice := [name for i, name in enumerate(names) if name in names[:i]]:
            raise node.word.error(f"the switch has two cases for '{twice[0]}'")
        if not defaults and (missing := sorted(found - set(names))):
            raise node.word.error(f"the switch has no case for '{missing[0]}', and no default")

        def code(binding: Binding) -> Any:
            value = self._once(subject(binding))
            parts: list[Any] = []
            for label, branch in listed:
                parts += relation("==", value, label(binding)), branch(binding)
            return cases([*parts, defaults[0](binding) if defaults else parts[-1]])

        return code, result

    def _branches(self, nodes: Sequence[Node], scope: Scope) -> tuple[list[Code], Type]:
        codes, types = zip(*(self.compile(node, scope) for node in nodes))
        for node, found in zip(nodes, types):
            if isinstance(found, str) != isinstance(types[0], str):
                self._require(node, found, types[0])
        is_numeric = isinstance(types[0], str)
        return list(codes), max(types, key=NUMERIC.index) if is_numeric else frozenset().union(*types)

    def _discrete(self, node: Node, scope: Scope) -> Typed:
        type_name, written = node.detail
        members, labels = self._instance.objects(type_name), [label.lstrip("@") for label in written]
        for i, label in enumerate(written):
            if labels[i] not in members:
                raise unknown(type_name, labels[i], members, label.place)
            if labels[i] in labels[:i]:
                raise label.error(f"'{node.word}' lists '{label}' twice")
        bare = ((i, part.word) for i, part in enumerate(node.parts) if part.kind == "name" and not part.parts)
        rest = [i for i, word in bare if word == "otherwise"]
        if rest[1:]:
            raise node.word.error(f"'{node.word}' has two cases of 'otherwise'")
        codes = [self.expect(part, scope, "real") for i, part in enumerate(node.parts) if i not in rest]
        draw = self._call(node.word, labels)

        def code(binding: Binding) -> Any:
            chances = [each(binding) for each in codes]
            if rest:
                chances = list(map(self._once, chances))
                chances.insert(rest[0], chain("+", (1, chain("*", (chain("+", chances), -1)))))
            return call(draw, *chances)

        return code, self._members[type_name]

    def _call(self, word: Word, labels: Sequence[str] = ()) -> Call:
        function = partial(_rescaled, self._instance, word, labels) if word == "Discrete" else None
        return named(word, lambda: word.place, self._instance.parameters, labels, function)


def _rescaled(instance: Instance, word: Word, labels: Sequence[str], *chances: Any) -> Any:
    """A Discrete, with a note if its probabilities miss a sum of 1."""
    picked, total = discrete(labels, *chances), sum(chances)
    if (miss := abs(substitute([total], instance.parameters)[0] - 1)) <= FLOAT_SLACK:
        return picked
    instance.note(f"{word.place}: probabilities that nearly sum to 1 were rescaled")
    if isinstance(total, Expression):  # rescaled at every point that misses by no more
        total += if_positive(exact(float(max(DISCRETE_SLACK, miss + FLOAT_SLACK))) - abs(total - 1))
        return discrete(labels, *(p / total for p in chances))
    return picked
