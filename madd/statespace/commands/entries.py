"""The one function that a system compiles to. It has an entry for each guard, each command and each reward.

An entry reads the state's key from the start of a frame of words. A command writes after the key its reward,
and for each outcome its weight and the bits that it flips.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

from madd.meta.numbers import Expression, Number, divide, substitute
from madd.model.commands.posing import REWARD
from madd.model.commands.system import SLACK, Command
from madd.model.expressions.functions import named
from madd.model.expressions.terms import Term, call, chain
from madd.model.expressions.values import CHAINS, Undefined
from madd.model.problem import require_floats
from madd.statespace.commands.emitter import UNDEFINED, Emitter, Field, Operand
from madd.statespace.commands.loops import FAULT, IMPOSSIBLE, NO_ENTRY
from madd.statespace.commands.memo import Memo, Table


class Numbers:
    """The distinct weights and rewards of a system, which machine code knows by their indices.

    Each method gives an index, or FAULT. The weight 1 and the reward 0 have the index 0.
    """

    def __init__(self, parameters: Mapping[str, Number]) -> None:
        self._parameters = parameters
        self.weights, self.rewards = Table(1), Table(0)
        self.open = Table()  # runs of numbers that must be distributions, whatever the parameters are

    def weight(self, chance: Number, total: Number) -> int:
        present, present_total = substitute([chance, total], self._parameters)
        if Undefined in (type(present), type(present_total)) or present < 0 or abs(present_total - 1) > SLACK:
            return FAULT
        if type(chance) is Expression:
            self.open.number((chance, 1 - chance))
        elif chance == 0:
            return IMPOSSIBLE
        if type(total) is Expression:
            self.open.number((total,))
            return self.weights.number(chance)
        return self.weights.number(chance if total == 1 else divide(chance, total))

    def reward(self, value: Number) -> int:
        if type(value) is Undefined:
            return FAULT
        if type(value) is not Expression:
            require_floats([value])
        return self.rewards.number(value)

    def product(self, a: Number, b: Number) -> int:
        return self.weights.number(CHAINS["*"][0](a, b))

    def sum(self, a: Number, b: Number) -> int:
        return self.rewards.number(CHAINS["+"][0](a, b))

    def weight_among(self, weight: Number, choices: int) -> int:
        return self.weights.number(divide(weight, choices))

    def reward_among(self, reward: Number, choices: int) -> int:
        return self.rewards.number(divide(reward, choices))


class Entries:
    """Each public method gives the number of an entry, which it writes if that is new."""

    def __init__(self, fields: Mapping[Term, Field], width: int, memo: Memo, numbers: Numbers) -> None:
        self._fields, self._width, self._numbers = fields, width, numbers
        self._code, self._entries = Emitter(fields, memo), dict[Hashable, int]()
        weight, reward = Operand("%a", table=numbers.weights), Operand("%a", table=numbers.rewards)
        for function, a, b in (  # in the order in which the loops know them
            (numbers.product, weight, weight._replace(name="%b")),
            (numbers.sum, reward, reward._replace(name="%b")),
            (numbers.weight_among, weight, Operand("%b")),
            (numbers.reward_among, reward, Operand("%b")),
        ):
            self._entry(partial(self._code.ask, function, a, b))

    def guard(self, term: Any) -> int:
        """It returns 0, 1 or UNDEFINED."""
        return NO_ENTRY if term == 1 else self._entry(self._guard, term)

    def reward(self, term: Any) -> int:
        return NO_ENTRY if term == 0 else self._entry(self._reward, term)

    def outcomes(self, command: Command, shared: Any) -> int:
        """It returns the number of outcomes, or FAULT. The command also earns the `shared` reward."""
        outcomes = tuple(
            (x.probability, x.rewards.get(REWARD, 0), *x.assignments.items()) for x in command.outcomes
        )
        doubt = command.guard if self._code.range_of(command.guard) is None else 1
        return self._entry(self._outcomes, doubt, shared, *outcomes)

    @property
    def code(self) -> str:
        """The definition of `@run`, which finds its frame at `@frame`."""
        cases = " ".join(f"i64 {entry}, label %e{entry}" for entry in self._entries.values())
        opening = "define i64 @run(i64 %entry, i64 %a, i64 %b) {", "%frame = load ptr, ptr @frame"
        return "\n".join((*opening, f"switch i64 %entry, label %e0 [{cases}]", *self._code.lines, "}"))

    def _entry(self, write: Callable[..., str | int], *parts: Any) -> int:
        """The number of the entry that returns what `write` makes of these parts."""
        key = write, *parts
        if key not in self._entries:
            self._code.begin(f"e{len(self._entries)}")
            self._entries[key] = len(self._entries)
            self._code.lines.append(f"ret i64 {write(*parts)}")
        return self._entries[key]

    def _guard(self, term: Any) -> str | int:
        return self._code.truth(self._code.value(term))

    def _reward(self, term: Any) -> str | int:
        return self._code.ask(self._numbers.reward, self._code.value(term))

    def _outcomes(self, doubt: Any, shared: Any, *outcomes: Any) -> str | int:
        """Each outcome is its probability, its reward and its assignments. `doubt` is a guard that may be undefined."""
        code, faults = self._code, list[str | int]()

        def is_(value: str | int, constant: int) -> str | int:
            if isinstance(value, int):
                return int(value == constant)
            return code.emit(f"icmp eq i64 {value}, {constant}")

        faults.append(is_(self._guard(doubt), UNDEFINED))
        total = chain("+", (probability for probability, *_ in outcomes))
        paid = chain("+", (chain("*", (reward, probability)) for probability, reward, *_ in outcomes))
        mean = paid if paid == 0 or total == 1 else call(named("/"), paid, total)
        code.store(self._width, reward := self._reward(chain("+", (shared, mean))))
        faults.append(is_(reward, FAULT))
        for number, (probability, _, *assignments) in enumerate(outcomes, 1):
            weight = code.ask(self._numbers.weight, code.value(probability), code.value(total))
            code.store(first := number * (self._width + 1), weight)
            faults.append(is_(weight, FAULT))
            for overflow in self._flips(assignments, first + 1):
                faults.append(code.emit(f"select i1 {is_(weight, IMPOSSIBLE)}, i1 0, i1 {overflow}"))
        result: str | int = len(outcomes) or FAULT
        for fault in filter(None, faults):
            result = code.emit(f"select i1 {fault}, i64 {FAULT}, i64 {result}")
        return result

    def _flips(self, assignments: list[tuple[Term, Any]], first: int) -> list[str]:
        """Store the bits that an outcome flips in each word. Gives the tests for a value out of range."""
        code, overflows = self._code, []
        masks, constants = [0] * self._width, [0] * self._width
        computed: list[list[str]] = [[] for _ in masks]
        for atom, term in assignments:
            word, shift, mask, low, high = self._fields[atom]
            masks[word] |= mask << shift
            value, found = code.value(term), code.range_of(term)
            is_safe = value.table is None and found.within(low, high)
            if is_safe and type(term) is not Term:
                constants[word] |= int(term) - low << shift
                continue
            index = code.integer(value) if value.table is None else code.ask(_whole, value)
            index = code.emit(f"sub i64 {index}, {low}") if low else index
            if not is_safe:
                overflows.append(code.emit(f"icmp ugt i64 {index}, {high - low}"))
            computed[word].append(code.emit(f"shl i64 {index}, {shift}"))
        for word, mask in enumerate(masks):
            flips = code.emit(f"and i64 {code.word(word)}, {mask}") if mask else 0
            for new in filter(None, (constants[word], *computed[word])):
                flips = code.emit(f"xor i64 {flips}, {new}")
            code.store(first + word, flips)
        return overflows


def _whole(value: Any) -> int:
    """The integer, or one that is out of every range."""
    return int(value) if type(value) is not Undefined and abs(value) < 2**62 and value % 1 == 0 else 2**62
