"""The distinct weights and rewards of a system, which machine code knows by their indices."""

from collections.abc import Mapping

from madd.meta.numbers import Expression, Number, divide, substitute
from madd.model.commands.system import SLACK
from madd.model.expressions.values import CHAINS, Undefined
from madd.model.problem import require_floats
from madd.statespace.commands.loops import FAULT, IMPOSSIBLE
from madd.statespace.commands.memo import Table


class Numbers:
    """Each method gives an index, or FAULT. The weight 1 and the reward 0 have the index 0."""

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
