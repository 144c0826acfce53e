"""Ground expressions, with constants folded and equal parts shared.

A constant is a plain value, which may be an open number or a lottery; all else is a Term. Long sums and
conjunctions are balanced trees, so that giving one atom a value rebuilds only a short path.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any, Literal
from weakref import ref

from madd.base.variables import Variable
from madd.meta.diagram import Diagram
from madd.meta.numbers import Expression
from madd.model.expressions.values import CHAINS, TESTS, Function, Lottery, Undefined, lifted, outcomes

Type = Literal["bool", "number", "any"]  # each includes those before it, and the last one labels too

FAN_OUT = 8
SHALLOW = 40  # terms up to this depth may be walked by recursion

_TYPES: tuple[Type, ...] = ("bool", "number", "any")
_OPERATOR_TYPES: dict[str, Type] = dict.fromkeys((*CHAINS, "unbounded"), "number")
_OPERATOR_TYPES.update(dict.fromkeys(("and", "or", *TESTS), "bool"))
_NO_ATOMS: frozenset["Term"] = frozenset()


class Term:
    """An operator on terms and constants: one of CHAINS or TESTS, or one of these.

    - `state`, `next`, `action`: an atom, which is the value of the variable that `tag` is or describes.
    - `call`: the Call `tag`.
    - `if`: tests and their values in turn, and then the value for when all fail.
    - `lookup`: a subject, an entry for each key in `tag`, and the value for any other key.
    - `auxiliary`: the one outcome of a random part that all its users see. `tag` tells it from others.
    - `unbounded`: such an outcome of a distribution with infinite support, until `tails.cut` makes it finite.

    The functions of this module make each term once, so equal terms are one object.
    """

    __slots__ = ("__weakref__", "actions", "depth", "is_random", "operator", "parts", "size", "tag", "type")

    def __init__(self, operator: str, parts: tuple[Any, ...], tag: Any, kind: Type) -> None:
        self.operator, self.parts, self.tag, self.type = operator, parts, tag, kind
        actions, size = frozenset([self]) if operator == "action" else _NO_ATOMS, int(operator == "state")
        depth, is_random = 0, operator == "call" and tag.is_random
        for part in parts:
            if type(part) is Term:
                if part.depth >= depth:
                    depth = part.depth + 1
                if part.actions:
                    actions = actions | part.actions if actions else part.actions
                size += part.size
                is_random = is_random or part.is_random
            elif type(part) is Lottery:
                is_random = True
        self.actions: frozenset[Term] = actions  # the action atoms that it mentions
        self.depth: int = depth
        self.size: int = size  # how often it mentions a state atom
        self.is_random: bool = is_random and operator != "auxiliary"


@dataclass(frozen=True, eq=False)
class Call:
    """A function on values that is `lifted` to lotteries. `functions.named` makes those that have names."""

    name: str
    function: Function
    type: Type = "any"
    is_random: bool = False
    labels: tuple[Any, ...] = ()  # those that it picks among, or numbers that span its results


_unique: dict[tuple[Any, ...], ref[Term]] = {}  # a WeakValueDictionary would run Python code for every entry


def _term(operator: str, parts: tuple[Any, ...], tag: Any = None) -> Term:
    known = _unique.get(key := (operator, parts, tag))
    if known is None or (term := known()) is None:
        kind = tag.type if operator == "call" else _OPERATOR_TYPES.get(operator)
        term = Term(operator, parts, tag, kind or _widest(branches(operator, parts)))
        _unique[key] = ref(term, partial(_unique.pop, key))
    return term


def branches(operator: str, parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """The parts whose values an `if`, a `lookup` or an `auxiliary` can take."""
    return (*parts[1::2], parts[-1]) if operator == "if" else parts[operator == "lookup" :]


def type_of(term: Any) -> Type:
    if type(term) is Term:
        return term.type
    if type(term) is Lottery:
        return _widest(value for value, _ in outcomes(term))
    if type(term) is Undefined or term in (0, 1):
        return "bool"
    return "number" if isinstance(term, Real | Expression) else "any"


def _widest(terms: Iterable[Any]) -> Type:
    return max(map(type_of, terms), key=_TYPES.index)


def atom(role: Literal["state", "next", "action"], tag: Any, kind: Type) -> Term:
    """A new atom, which is unlike all others."""
    return Term(role, (), tag, kind)


def values_of(variable: Variable) -> Sequence[Any]:
    """A variable's values as terms have them, with 0 and 1 for false and true."""
    return (0, 1) if variable.is_boolean else variable.values


def atom_of(variable: Variable) -> Term:
    """A new atom for a state variable."""
    return atom("state", variable, _widest(values_of(variable)))


def chain(operator: str, parts: Iterable[Any]) -> Any:
    """An associative operator. It takes no more parts once the result is settled."""
    function, neutral, absorbing = CHAINS[operator]
    constant, open_parts = neutral, []
    for part in parts:
        if type(part) is Term or type(part) is Lottery or type(part) is Undefined:
            open_parts.append(part)
        elif part == absorbing:
            return absorbing
        elif part != neutral:
            constant = part if constant is neutral else function(constant, part)
    if set(map(type, open_parts)) == {Undefined}:
        return open_parts[0]
    if constant != neutral or not open_parts:
        open_parts.append(constant)
    return _grouped(operator, open_parts)


def _grouped(operator: str, parts: list[Any]) -> Any:
    if len(parts) <= FAN_OUT:
        return _term(operator, tuple(parts)) if len(parts) > 1 else parts[0]
    return _grouped(
        operator, [_grouped(operator, parts[i : i + FAN_OUT]) for i in range(0, len(parts), FAN_OUT)]
    )


def relation(operator: str, *parts: Any) -> Any:
    """A comparison, or `not`."""
    if Term not in map(type, parts):
        return TESTS[operator](*parts)
    if operator == "not" and parts[0].operator == "not":
        return parts[0].parts[0]
    return _term(operator, parts)


def call(function: Call, *parts: Any) -> Any:
    return _term("call", parts, function) if Term in map(type, parts) else function.function(*parts)


def cases(parts: Sequence[Any], evaluate: Function = lambda part: part) -> Any:
    """An `if` chain of the evaluated parts. Branches that cannot be taken are not evaluated."""
    kept: list[Any] = []
    last = parts[-1]
    for i in range(0, len(parts) - 1, 2):
        test = evaluate(parts[i])
        if type(test) is Term or type(test) is Lottery or type(test) is Undefined:
            kept += test, evaluate(parts[i + 1])
        elif test:
            last = parts[i + 1]
            break
    otherwise = evaluate(last)
    while kept and kept[-1] == otherwise:
        del kept[-2:]
    if kept and type(kept[0]) is Undefined:
        return kept[0]
    return _term("if", (*kept, otherwise)) if kept else otherwise


def lookup(subject: Any, table: Mapping[Any, Any], otherwise: Any) -> Any:
    """The table's entry for the subject's value."""
    if type(subject) is Term or type(subject) is Lottery:
        return _term("lookup", (subject, *table.values(), otherwise), tuple(table))
    return subject if type(subject) is Undefined else table.get(subject, otherwise)


def auxiliary(tag: Hashable, term: Any) -> Any:
    """A term that is drawn once in a step, however often it is used."""
    return _term("auxiliary", (term,), tag) if is_random(term) else term


def unbounded_draw(tag: Hashable, parameters: Iterable[Any]) -> Term:
    return _term("unbounded", tuple(parameters), tag)


def embedded(diagram: Diagram, subjects: Mapping[Any, Any]) -> Any:
    """A diagram as a look-up for each node. `subjects` has a term for the value of each of its variables."""
    return diagram.shape.fold(
        diagram.values.tolist(),
        lambda x, below: lookup(subjects[x], dict(zip(values_of(x), below[:-1])), below[-1]),
    )


def is_random(term: Any) -> bool:
    return term.is_random if type(term) is Term else type(term) is Lottery


def has_actions(term: Any) -> bool:
    return type(term) is Term and bool(term.actions)


def operands(operator: str, term: Any) -> Iterator[Any]:
    """The operands of a chain of one operator, however they are grouped. A long part that recurs stays whole."""
    stack = [term]
    seen: set[Term] = set()
    while stack:
        term = stack.pop()
        if type(term) is Term and term.operator == operator and term not in seen:
            stack.extend(reversed(term.parts))
            if term.size > FAN_OUT**2:  # else a few sums that each double the last would never end
                seen.add(term)
        else:
            yield term


def subterms(term: Any, known: Container[Term] = (), depth: int = 0) -> Iterator[Term]:
    """The terms within a term, of at least this depth and not yet known, each once and after its parts."""
    seen, stack = set[Term](), [(term, False)]
    while stack:
        term, is_ready = stack.pop()
        if is_ready:
            yield term
        elif type(term) is Term and term.depth >= depth and term not in seen and term not in known:
            seen.add(term)
            stack.append((term, True))
            stack.extend((part, False) for part in reversed(term.parts))


def users_in(roots: Iterable[Any]) -> dict[Term, list[Term]]:
    """Every term within the roots, after its parts, with the terms that it is a part of."""
    users: dict[Term, list[Term]] = {}
    for term in (each for root in roots for each in subterms(root, users)):
        users[term] = []
        for part in filter(users.__contains__, term.parts):
            users[part].append(term)
    return users


def draws(term: Any) -> list[Term]:
    """The auxiliary terms within a term."""
    return [each for each in subterms(term) if each.operator == "auxiliary"]


def memoised(define: Callable[[Term], Any], constant: Function) -> Function:
    """A function on terms of any depth, whose definition may call it on a term's parts."""
    known: dict[Term, Any] = {}

    def function(term: Any) -> Any:
        if type(term) is not Term:
            return constant(term)
        if term not in known:
            for each in subterms(term, known, SHALLOW) if term.depth > SHALLOW else (term,):
                known[each] = define(each)
        return known[term]

    return function


def rebuilt(term: Term, evaluate: Function) -> Any:
    """The term's operator on its evaluated parts."""
    operator = term.operator
    if operator == "unbounded":
        return unbounded_draw(term.tag, map(evaluate, term.parts))
    if operator in CHAINS:
        return chain(operator, map(evaluate, term.parts))
    if operator == "if":
        return cases(term.parts, evaluate)
    parts = map(evaluate, term.parts)
    if operator == "call":
        return call(term.tag, *parts)
    if operator == "auxiliary":
        return auxiliary(term.tag, *parts)
    if operator == "lookup":
        return lookup(next(parts), dict(zip(term.tag, parts)), next(parts))
    return relation(operator, *parts)


def function_of(term: Term) -> Function:
    """What a call or a test computes from its operands' values, or a chain from two of them."""
    return (
        term.tag.function if term.operator == "call" else TESTS.get(term.operator) or CHAINS[term.operator][0]
    )


def unary(term: Term) -> tuple[Term, Function] | None:
    """If a term has just one operand that is not a constant: that, and the function from its value to the term's."""
    operator, parts = term.operator, term.parts
    places = [i for i, part in enumerate(parts) if type(part) is Term]
    if (
        len(places) != 1
        or operator in ("if", "auxiliary", "unbounded")
        or (operator == "lookup" and places[0])
    ):
        return None
    before, after = parts[: places[0]], parts[places[0] + 1 :]
    if operator == "lookup":
        table = dict(zip(term.tag, after))
        return parts[0], lifted(lambda key: table.get(key, after[-1]))
    function = function_of(term)
    if operator in CHAINS and len(parts) > 2:
        return parts[places[0]], lambda value: reduce(function, (*before, value, *after))
    return parts[places[0]], lambda value: function(*before, value, *after)


def substitution(replacements: Mapping[Term, Any]) -> Function:
    """The function that puts these terms or constants in place of some terms."""

    def define(term: Term) -> Any:
        return (
            rebuilt(term, substitute)
            if term.parts and term not in replacements
            else replacements.get(term, term)
        )

    substitute = memoised(define, lambda constant: constant)
    return substitute


class Specialiser:
    """Puts a joint action into terms. What mentions none of its atoms is worked out once for all actions."""

    def __init__(self, defaults: Mapping[Term, Any]) -> None:
        self._defaults = defaults
        self._known: dict[Any, Any] = {}

    def __call__(self, term: Any, action: Mapping[Term, Any]) -> Any:
        """The term when these action atoms have these values, and the others their defaults."""
        if type(term) is not Term or not term.actions:
            return term
        if term.operator == "action":
            return action.get(term, self._defaults[term])
        key = (term, *[item for item in action.items() if item[0] in term.actions])
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = rebuilt(term, lambda part: self(part, action))
        return known
