"""Formulas, effects and numbers, parsed against the declared names."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count

from madd.formats.pddl.declarations import Symbols, TypeChecker, typed, variable_at
from madd.formats.pddl.lists import List, Notes
from madd.formats.pddl.syntax import (
    OBJECT,
    TRUE,
    Amount,
    Atom,
    Binding,
    Effect,
    Effects,
    Formula,
    Junction,
    Literal,
    Parameters,
    Probabilistic,
    Type,
    When,
    operands,
    spell,
)
from madd.meta.numbers import NUMERAL, Number, decimal, divide, exact, show
from madd.model.distribution import FLOAT_SLACK, rounding_slack
from madd.runtime import limits
from madd.runtime.errors import InputError, unknown

Scope = Mapping[str, str]  # the unique name of each variable that is bound here

REWARD: Atom = ("reward",)
TOTAL_COST: Atom = ("total-cost",)
RESCALED = "probabilities that miss a sum of 1 only by the rounding of their digits were rescaled"
ARITHMETIC = ("+", "-", "*", "/")
_NUMERIC = ("<", "<=", ">", ">=", "assign", "scale-up", "scale-down")

_exact = lru_cache(4096)(exact)


def number_at(form: List, index: int, what: str = "a number") -> Number:
    try:
        return _exact(form.word(index, what))
    except InputError:
        raise form.expected(what, index) from None


def probability_at(form: List, index: int) -> Number:
    value = number_at(form, index, "a probability")
    if not -FLOAT_SLACK <= value <= 1 + FLOAT_SLACK:
        raise form.expected("a probability from 0 to 1", index)
    return min(max(value, 0), 1)


def with_rest(
    probabilities: Sequence[Number], over: float, under: float, form: List, notes: Notes
) -> list[Number]:
    """The probabilities, and then what is left of 1. A sum at most `over` or `under` 1 is rescaled."""
    total = sum(probabilities)
    if total > 1 + over:
        raise InputError(
            f"expected probabilities that sum to at most 1, found {decimal(total)}", form.place()
        )
    if total == 1 or total < 1 - under:
        return [*probabilities, 1 - total]
    notes.add(RESCALED, form)
    return [*(divide(p, total) for p in probabilities), 0]


class Parser:
    """Parses the expressions of one task.

    An *account* is a function that actions increase or decrease, and that only the metric may read.
    """

    def __init__(
        self, symbols: Symbols, accounts: Collection[str], derived: Collection[str], notes: Notes
    ) -> None:
        self.symbols, self.notes, self.derived = symbols, notes, derived
        declared = {name: kinds for name, kinds in symbols.functions.items() if name in accounts}
        self.accounts = {REWARD[0]: (), TOTAL_COST[0]: (), **declared}
        self.changed: dict[str, None] = {}  # the accounts that actions do change
        self.balances: dict[Atom, tuple[Number, List]] = {}  # the first value of accounts, and its entry
        self.worth: dict[Atom, Number] = {}  # the reward for a unit of an account, once the metric is read
        self.values: dict[Atom, Number] = {}  # of the other functions, which never change
        self.types = TypeChecker(symbols)
        self.is_conformant = False
        self._serial = count()
        self._literal = cache(Literal)

    def parameters(self, form: List, scope: Scope, start: int = 0) -> tuple[Parameters, Scope]:
        """The variables that a list declares, and the scope inside them."""
        names: dict[str, str] = {}
        parameters: dict[str, Type] = {}
        for index, kind in typed(form, start, self.symbols.types):
            name = variable_at(form, index)
            if name in names:
                raise InputError(f"variable '{name}' is declared twice", form.place(index))
            if not any(self.symbols.types[each] for each in kind):
                self.notes.add(
                    f"type '{' or '.join(kind)}' has no objects, so its variables range over nothing", form
                )
            names[name] = f"{name}#{next(self._serial)}"
            parameters[names[name]] = self.types.variables[names[name]] = kind
        return parameters, {**scope, **names}

    def atom(self, form: List, scope: Scope) -> Atom:
        return self.application(form, scope, "predicate", self.symbols.predicates)

    def basic_atom(self, form: List, scope: Scope) -> Atom:
        """An atom that an effect or `:init` sets."""
        if form.head in self.derived:
            raise InputError(f"'{form.head}' is derived, so only its :derived rules can set it", form.place())
        return self.atom(form, scope)

    def account(self, form: List, scope: Scope) -> Atom:
        if (name := form.word(0, "a function")) not in self.accounts:
            raise unknown("function", name, self.accounts | self.symbols.functions, form.place(0))
        return self.application(form, scope, "function", self.accounts)

    def application(self, form: List, scope: Scope, what: str, known: Mapping[str, tuple[Type, ...]]) -> Atom:
        """A predicate or function with its arguments."""
        name = form.head
        if name not in known:
            if name in _NUMERIC:
                raise form.unsupported("numeric fluents")
            if name == "preference":
                raise form.unsupported("preferences")
            raise unknown(what, form.word(0, f"a {what}"), known, form.place(0))
        if len(form) - 1 != len(known[name]):
            raise form.expected(f"{len(known[name])} argument{'s' * (len(known[name]) != 1)} for '{name}'")
        terms = [name]
        for index, kind in enumerate(known[name], 1):
            terms.append(term := self._term(form, index, scope))
            if kind != OBJECT:
                self.types.see(term, (name, index, kind), form)
        return tuple(terms)

    def _term(self, form: List, index: int, scope: Scope) -> str:
        word = form.word(index, "an object or a variable")
        if word in self.symbols.objects:
            return word
        if word in scope:
            return scope[word]
        if not word.startswith("?"):
            raise unknown("object", word, self.symbols.objects, form.place(index))
        if (name := variable_at(form, index)) not in scope:
            raise unknown("variable", name, scope, form.place(index))
        return scope[name]

    def formula(self, form: List, scope: Scope, positive: bool = True) -> Formula:
        """A formula, or its negation if not `positive`."""
        head = form.head
        if head == "not":
            form.require(2, "(not FORMULA)")
            return self.formula(form.form(1, "a formula"), scope, not positive)
        if head in ("and", "or") or not form:
            parts = [self.formula(form.form(i, "a formula"), scope, positive) for i in range(1, len(form))]
            return _connect((head != "or") == positive, parts)
        if head in ("imply", "implies") and head not in self.symbols.predicates:
            form.require(3, "(imply FORMULA FORMULA)")
            premise = self.formula(form.form(1, "a formula"), scope, not positive)
            conclusion = self.formula(form.form(2, "a formula"), scope, positive)
            return _connect(not positive, [premise, conclusion])
        if head in ("forall", "exists"):
            form.require(3, f"({head} (VARIABLES) FORMULA)")
            parameters, inner = self.parameters(form.sublist(1, "a list of variables"), scope)
            body = self.formula(form.form(2, "a formula"), inner, positive)
            return Junction((head == "forall") == positive, (body,), parameters)
        if head == "=":
            form.require(3, "(= TERM TERM)")
            if not all(isinstance(term, str) and term not in self.symbols.functions for term in form):
                raise form.unsupported("numeric fluents")
            return self._literal(("=", self._term(form, 1, scope), self._term(form, 2, scope)), positive)
        return self._literal(self.atom(form, scope), positive)

    def effects(self, form: List, scope: Scope) -> Effects:
        """The parts of an effect, which all happen at once."""
        head = form.head
        if head == "and" or not form:
            limits.check("reading PDDL")
            return tuple([part for i in range(1, len(form)) for part in self._effects_at(form, i, scope)])
        if head == "not":
            form.require(2, "(not ATOM)")
            return (self._literal(self.basic_atom(form.form(1, "an atom"), scope), False),)
        if head == "when":
            form.require(3, "(when CONDITION EFFECT)")
            return (When(self.formula(form.form(1, "a condition"), scope), self._effects_at(form, 2, scope)),)
        if head == "forall":
            form.require(3, "(forall (VARIABLES) EFFECT)")
            parameters, inner = self.parameters(form.sublist(1, "a list of variables"), scope)
            return tuple(_for_each(parameters, part) for part in self._effects_at(form, 2, inner))
        if head == "probabilistic":
            return self._probabilistic(form, scope)
        if head == "oneof":
            form.form(1, "an effect")
            self.notes.add("the outcomes of 'oneof' are taken as equally likely", form)
            self.is_conformant, shares = True, [divide(1, len(form) - 1)] * (len(form) - 1)
            outcomes = tuple(self._effects_at(form, i, scope) for i in range(1, len(form)))
            return (Probabilistic(outcomes, lambda _: shares),)
        if head in ("whenp", "whenpc"):
            has_condition = head == "whenpc"
            form.require(3 + has_condition, f"({head} PROBABILITY {'CONDITION ' * has_condition}EFFECT)")
            condition = self.formula(form.form(2, "a condition"), scope) if has_condition else TRUE
            chance = probability_at(form, 1), form
            return (When(condition, self._effects_at(form, len(form) - 1, scope), chance=chance),)
        if head in ("increase", "decrease") and head not in self.symbols.predicates:
            return (self._earn(form, scope),)
        return (self._literal(self.basic_atom(form, scope), True),)

    def _effects_at(self, form: List, index: int, scope: Scope) -> Effects:
        return self.effects(form.form(index, "an effect"), scope)

    def _probabilistic(self, form: List, scope: Scope) -> Effects:
        positions = range(1, len(form), 2)
        computed = {i: self.amount(form, i, scope) for i in positions if self._is_computed(form, i)}
        numerals = {i: probability_at(form, i) for i in positions if i not in computed}
        branches = (*(self._effects_at(form, i + 1, scope) for i in positions), ())

        def odds(binding: Binding) -> list[Number]:
            found = {i: amount(binding) for i, amount in computed.items()}
            for i, p in found.items():
                if not 0 <= p <= 1:
                    raise InputError(f"expected a probability from 0 to 1, found {decimal(p)}", form.place(i))
            chances = [found[i] if i in found else numerals[i] for i in positions]
            # A shortfall means "no change" in PPDDL, so only an excess can be put down to rounding.
            written = (show(found[i]) if i in found else form[i] for i in positions)
            over = rounding_slack(written) if sum(chances) > 1 else 0
            return with_rest(chances, over, FLOAT_SLACK, form, self.notes)

        if computed:
            return (Probabilistic(branches, odds),)
        fixed, outcomes = zip(*(pair for pair in zip(odds({}), branches) if pair[0]))
        return outcomes[0] if len(outcomes) == 1 else (Probabilistic(outcomes, lambda _: fixed),)

    def _is_computed(self, form: List, index: int) -> bool:
        head = form[index] if isinstance(form[index], str) else form[index].head
        return head in self.symbols.functions or head in ARITHMETIC

    def _earn(self, form: List, scope: Scope) -> Amount:
        form.require(3, f"({form.head} (reward) AMOUNT)")
        account = Literal(self.account(form.form(1, "(reward)"), scope), True)
        self.changed[account.atom[0]] = None
        sign, amount = 1 if form.head == "increase" else -1, self.amount(form, 2, scope)

        def reward(binding: Binding) -> Number:
            worth = self.worth.get(account.ground(binding), 0)
            return worth and sign * worth * amount(binding)

        return reward

    def amount(self, parent: List, index: int, scope: Scope) -> Amount:
        """Arithmetic over numbers and the functions that `:init` fixes."""
        form = parent.form(index, "a number")
        if len(form) == 1 and NUMERAL.fullmatch(form.head):
            value = number_at(form, 0)
            return lambda _: value
        if form.head in ARITHMETIC:
            form.form(1, "a number")
            parts = [self.amount(form, i, scope) for i in range(1, len(form))]
            return lambda binding: calculate(form, [part(binding) for part in parts])
        if form.head in self.accounts:
            raise parent.unsupported("numeric fluents")
        term = Literal(self.application(form, scope, "function", self.symbols.functions), True)

        def look_up(binding: Binding) -> Number:
            if (ground := term.ground(binding)) not in self.values:
                raise InputError(f"':init' gives no value to '{spell(ground)}'", form.place())
            return self.values[ground]

        return look_up


def _connect(is_conjunction: bool, parts: list[Formula]) -> Formula:
    flat = [each for part in parts for each in operands(part, is_conjunction)]
    return flat[0] if len(flat) == 1 else Junction(is_conjunction, tuple(flat))


def _for_each(parameters: Parameters, effect: Effect) -> When:
    """A `forall` effect. It takes over a condition right inside it, which then narrows the objects to try."""
    if isinstance(effect, When) and not effect.parameters:
        return When(effect.condition, effect.effects, parameters, effect.chance)
    return When(TRUE, (effect,), parameters)


def calculate(form: List, numbers: list[Number]) -> Number:
    first, *rest = numbers
    if form.head == "-":
        return first - sum(rest) if rest else -first
    if form.head == "/":
        if not all(rest):
            raise InputError("division by zero", form.place())
        return divide(first, math.prod(rest))
    return sum(numbers) if form.head == "+" else math.prod(numbers)
