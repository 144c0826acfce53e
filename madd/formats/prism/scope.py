"""From syntax to typed terms: constants, formulas, functions and variables, for PRISM and JANI alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from madd.base.variables import BOOLEAN, Variable
from madd.formats.prism import grammar
from madd.formats.prism.program import Constant, Declaration, Function
from madd.formats.prism.syntax import END, MAX_NESTING, TOO_DEEP, Phrase, Text, Tokens
from madd.formats.request import Request
from madd.meta.numbers import TOO_LONG, Expression, Number, exact, is_too_long, mpq, show, substitute
from madd.model.expressions.functions import FUNCTIONS, SMOOTH, named
from madd.model.expressions.terms import FAN_OUT, Term, atom, call, cases, chain, relation
from madd.model.expressions.values import Undefined
from madd.model.mdp import require_few
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown

MAX_WORK = 20_000_000  # operators, once modules are copied and functions are expanded
MAX_VALUES = 2**31  # of a variable, so that their indices have 32 bits

_WORDS = {"bool": "true or false", "int": "an integer", "real": "a number"}
_NEGATIVE_POWER = "an integer is raised to a negative power; write the base as 2.0, say"
_NONE: frozenset[str] = frozenset()


class Typed(NamedTuple):
    """A term, its type (bool, int or real), and the constants that it would change with."""

    term: Any
    type: str
    uses: frozenset[str] = _NONE


class Reading:
    """What all scopes of one file share: the constants' values, the state variables, and where those start."""

    def __init__(self, request: Request) -> None:
        self.given, self.open = dict(request.parameters), frozenset(request.leave_open)
        self.fallbacks = request.fallbacks
        self.values: dict[str, Typed] = {}
        self.present: dict[str, Number] = {}  # of those that are open
        self.fixed: set[str] = set()  # those that decide more than probabilities and rewards
        self.states: dict[Term, Variable] = {}
        self.starts: list[Any] = []  # the conjuncts of the condition on the initial states
        self.depth = self.work = 0

    def adjustable(self) -> tuple[str, ...]:
        """The constants that only change probabilities and rewards, and do not follow from others that do."""
        return tuple(name for name, value in self.values.items() if value.uses - self.fixed == {name})


@dataclass(eq=False)
class Scope:
    """Gives nodes their terms. Formulas are expanded before the `renaming` applies, as in PRISM."""

    names: Mapping[str, Constant | Function | Phrase]
    reading: Reading
    variables: dict[str, Typed]
    renaming: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._known: dict[Any, Typed | None] = {}  # None while a definition is being worked out
        self._arguments: Mapping[str, Typed] = {}

    def condition(self, node: Phrase) -> Any:
        return self.typed(node, "bool").term

    def number(self, node: Phrase) -> Any:
        """A probability or a reward, which may depend on open constants."""
        return self.typed(node, "real").term

    def closed(self, node: Phrase, kind: str) -> Any:
        """A term that decides which states there are, so that no open constant may occur in it."""
        return self._fix(self.typed(node, kind), node).term

    def constant(self, node: Phrase, kind: str) -> Any:
        return self._settled(self.closed(node, kind), kind, node)

    def variable(self, declared: Declaration, name: str, starts_low: bool = False) -> Typed:
        """Add a state variable. Without an initial value it may start anywhere, unless it `starts_low`."""
        states, is_boolean = self.reading.states, declared.type == "bool"
        require_few(len(states) + 1, "variables")
        values = BOOLEAN if is_boolean else self._range(declared, name)
        variable = Variable(name, values, len(states))
        states[term := atom("state", variable, "bool" if is_boolean else "number")] = variable
        first = int(values[0]) if declared.low else 0
        if declared.initial and (first := self.constant(declared.initial, declared.type)) not in values:
            raise declared.initial.error(
                f"'{name}' starts at {show(first)[:20]}, outside [{values[0]}..{values[-1]}]"
            )
        if declared.initial or starts_low:
            self.reading.starts.append(relation("==", term, first))
        return Typed(term, declared.type)

    def _range(self, declared: Declaration, name: str) -> Sequence[Any]:
        low, high = (None if x is None else self.constant(x, "int") for x in (declared.low, declared.high))
        if low is None:
            low = -MAX_VALUES // 2 if high is None else max(high + 1 - MAX_VALUES, -MAX_VALUES)
        high = min(low + MAX_VALUES, MAX_VALUES) - 1 if high is None else high
        if low > high:
            raise declared.name.error(f"the range [{show(low)[:20]}..{show(high)[:20]}] of '{name}' is empty")
        if max(high - low, high, -low - 1) >= MAX_VALUES:
            raise declared.name.error(f"the range of '{name}' is over the limit of 2^31 values of 32 bits")
        return range(low, high + 1)

    def typed(self, node: Phrase, kind: str | None = None) -> Typed:
        """A node's term. If a `kind` is wanted, it must be Boolean just if that is."""
        shared = self.reading
        shared.work += 1
        if not shared.work & 0x3FFF:
            limits.check("reading the model")
            if shared.work > MAX_WORK:
                raise node.error(f"the model is over the limit of {MAX_WORK:,} operators")
        if shared.depth > 2 * MAX_NESTING:  # a level of a formula or a difference takes two nodes
            raise node.error(TOO_DEEP)
        shared.depth += 1
        try:
            found = self._compile(node)
        except OverflowError:
            raise node.error("a number is too large for floating point") from None
        finally:
            shared.depth -= 1
        if kind and (kind == "bool") != (found.type == "bool"):
            raise node.error(f"expected {_WORDS[kind]}, found {_WORDS[found.type]}")
        return found

    def _compile(self, node: Phrase) -> Typed:
        operator, parts = node.operator, node.parts
        if operator == "name":
            return self._name(node)
        if operator == "literal":
            return Typed(*parts)
        if operator in ("=", "!=", "<", "<=", ">", ">="):
            left = self._fix(self.typed(parts[0], None if operator in ("=", "!=") else "real"), node)
            right = self.closed(parts[1], "bool" if left.type == "bool" else "real")
            return Typed(relation("==" if operator == "=" else operator, left.term, right), "bool")
        if operator in ("&", "|", "!", "=>", "<=>"):
            return Typed(_logical(operator, [self.condition(part) for part in parts]), "bool")
        if operator == "?":
            return self._conditional(node)
        if operator == "apply":
            return self._applied(node)
        if operator == "call":
            operator, *parts = node.parts  # type: ignore[assignment]
        elif operator == "unsupported":
            raise node.error(f"{parts[0]} are not supported")
        elif operator not in ("+", "-", "*", "/", "%", "^"):
            raise node.error("temporal operators belong directly inside P or R; LTL is not supported")
        return self._arithmetic(node, operator, [self.typed(part, "real") for part in parts])

    def _arithmetic(self, node: Phrase, operator: str, operands: list[Typed]) -> Typed:
        def apply(name: str, *terms: Any) -> Any:
            return call(named(name, node.place, self.reading.present), *terms)

        kind = "int" if all(each.type == "int" for each in operands) else "real"
        terms, operator = [each.term for each in operands], {"^": "pow", "%": "mod"}.get(operator, operator)
        found = Typed(None, kind, _NONE.union(*(each.uses for each in operands)))
        if operator in ("+", "*", "min", "max"):
            while len(terms) > FAN_OUT:  # so that a long product of constants is stopped in time
                groups = [terms[i : i + FAN_OUT] for i in range(0, len(terms), FAN_OUT)]
                terms = [_short(chain(operator, group), node) for group in groups]
            return found._replace(term=_short(chain(operator, terms), node))
        if operator == "-":
            return found._replace(term=chain("*", [terms[0], -1]))
        if operator not in FUNCTIONS or operator[0].isupper():
            raise unknown("function", operator, grammar.FUNCTIONS, node.place())
        (_, arity, result), is_whole_power = FUNCTIONS[operator], (operator, kind) == ("pow", "int")
        if len(terms) != arity:
            raise node.error(
                f"{operator} takes {('one argument', 'two arguments')[arity - 1]}, found {len(terms)}"
            )
        if operator not in SMOOTH or is_whole_power:
            self._fix(found, node)
        if operator == "round":
            term = apply("floor", chain("+", [terms[0], mpq(1, 2)]))
        elif operator == "mod" and kind == "real":
            term, result = apply("fmod", *terms), kind
        elif is_whole_power:
            negative = Undefined(_NEGATIVE_POWER, node.place())
            term = cases([relation("<", terms[1], 0), negative, apply("floor", apply("pow", *terms))])
        else:
            term = apply(operator, *terms)
        return Typed(_short(term, node), result or kind, found.uses)

    def _conditional(self, node: Phrase) -> Typed:
        parts: list[Any] = []
        *pairs, last = node.parts
        for test, value in zip(pairs[::2], pairs[1::2]):
            holds = self.condition(test)
            if not (self._arguments and holds in (0, 1)):
                parts += holds, value
            elif holds:  # a recursive function ends since the other branches are left alone
                last = value
                break
        values = [self.typed(last)]
        for i in range(1, len(parts), 2):
            values.append(self.typed(parts[i], values[0].type))
            parts[i] = values[-1].term
        kind = "real" if any(each.type == "real" for each in values) else values[0].type
        return Typed(cases([*parts, values[0].term]), kind, _NONE.union(*(each.uses for each in values)))

    def _name(self, node: Phrase) -> Typed:
        [name] = node.parts
        if name in self._arguments:
            return self._arguments[name]
        if type(self.names.get(name)) is not Phrase:
            name = self.renaming.get(name, name)
        if name in self.variables:
            return self.variables[name]
        if name in self.reading.values:
            return self.reading.values[name]
        definition = self.names.get(name)
        if type(definition) is Phrase:
            return self.defined(name, node, definition)
        if type(definition) is not Constant:
            raise unknown("name", name, (*self.variables, *self.names), node.place())
        if self.renaming or self._arguments:
            return Scope(self.names, self.reading, self.variables)._name(node.like("name", name))
        self.reading.values[name] = self._value(definition)
        return self.reading.values[name]

    def declared(self, kind: type) -> dict[str, Any]:
        """The constants, or the functions, by name."""
        return {name: each for name, each in self.names.items() if type(each) is kind}

    def defined(self, key: Any, use: Phrase, body: Phrase) -> Typed:
        """The term of a definition, worked out once."""
        if key not in self._known:
            self._known[key] = None
            try:
                self._known[key] = self.typed(body)
            finally:
                if self._known[key] is None:
                    del self._known[key]
        if (found := self._known[key]) is None:
            raise use.error(f"'{use.parts[0]}' is defined in terms of itself")
        return found

    def _applied(self, node: Phrase) -> Typed:
        name, *arguments = node.parts
        if type(function := self.names.get(name)) is not Function:
            raise unknown("function", name, self.declared(Function), node.place())
        if len(arguments) != len(function.parameters):
            raise node.error(f"'{name}' takes {len(function.parameters)} arguments, found {len(arguments)}")
        values = [self.typed(each, kind) for each, kind in zip(arguments, function.parameters.values())]
        outer, self._arguments = self._arguments, dict(zip(function.parameters, values))
        try:
            found = self.defined((name, *values), node, function.body)
        finally:
            self._arguments = outer
        if (found.type == "bool") != (function.type == "bool"):
            raise function.body.error(f"expected {_WORDS[function.type]}, found {_WORDS[found.type]}")
        return found._replace(type=function.type)

    def _value(self, constant: Constant) -> Typed:
        shared, [name], node = self.reading, constant.name.parts, constant.value
        settings = {**shared.fallbacks, **shared.given}
        if name in (settings if node is None else shared.given):
            node = _setting(name, settings[name])
        elif node is None:
            missing = (x for x, each in self.declared(Constant).items() if not (each.value or x in settings))
            advice = "give it a value with --set " + ",".join(f"{x}=VALUE" for x in missing)
            advice += ", or with parameters= in Python"
            raise constant.name.error(f"the constant '{name}' is undefined; {advice}")
        found = self.defined(name, constant.name, node)
        if (found.type == "bool") != (constant.type == "bool"):
            raise node.error(f"expected {_WORDS[constant.type]} for '{name}', found {_WORDS[found.type]}")
        value = self._settled(substitute([found.term], shared.present)[0], constant.type, node)
        low = self.constant(constant.low, "real") if constant.low else -math.inf
        high = self.constant(constant.high, "real") if constant.high else math.inf
        if not low <= value <= high:
            raise node.error(f"expected '{name}' from {show(low)} to {show(high)}, found {show(value)[:20]}")
        if name in shared.open and constant.type != "bool":
            shared.present[name], value = value, Expression.parameter(name)
        elif isinstance(found.term, Expression):
            value = found.term
        return Typed(value, constant.type, found.uses | {name} if constant.type != "bool" else _NONE)

    def _settled(self, term: Any, kind: str, node: Phrase) -> Any:
        if type(term) is Term:
            raise node.error("expected a constant, found an expression that depends on the state")
        if type(term) is Undefined:
            raise InputError(term.reason, term.place or node.place())
        if kind != "real" and term % 1 != 0:
            raise node.error(f"expected an integer, found {show(term)[:20]}")
        return term if kind == "real" else int(term)

    def _fix(self, value: Typed, node: Phrase) -> Typed:
        for name in sorted(value.uses & self.reading.open):
            raise node.error(
                f"'{name}' cannot be left open, as it decides more than probabilities and rewards"
            )
        self.reading.fixed |= value.uses
        return value


def _logical(operator: str, terms: list[Any]) -> Any:
    if operator == "=>":
        return chain("or", [relation("not", terms[0]), terms[1]])
    if operator in ("&", "|"):
        return chain("and" if operator == "&" else "or", terms)
    return relation("not" if operator == "!" else "==", *terms)


def _short(term: Any, node: Phrase) -> Any:
    if is_too_long(term):
        raise node.error(TOO_LONG)
    return term


def _setting(name: str, value: Any) -> Phrase:
    """A value from the user: a number, a truth value, or the text of an expression."""
    if str(value).strip().lower() in ("true", "false"):
        value = str(value).lower()
    tokens = Tokens(Text(f"the value of {name}", value if isinstance(value, str) else ""))
    if not isinstance(value, str):
        number = exact(value)
        return tokens.node("literal", number, "real" if number % 1 else "int")
    found = grammar.ExpressionParser(tokens).expression()
    if tokens.token != END:
        raise tokens.unexpected("the end")
    return found
