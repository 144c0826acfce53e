"""The relaxed task, in which a variable keeps every value that it has had and every outcome happens.

It is a set of rules over facts. A fact is a literal, or says that a tree can reach some value.
"""

from collections.abc import Hashable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from cpp.planning.operators import Operator
from cpp.planning.task import Task
from cpp.planning.trees import Condition, Field, Tree, bits
from madd.runtime import limits
from madd.runtime.kernels import Kernel

AXIOM, GATE = -1, -2  # the owners of rules that take no step: a definition, and a precondition
TRUE, GOAL = 0, 1  # the first facts

Literal = tuple[Field, int]


class Relaxation:
    """The rules that the goal can depend on. `literals` gives the number of each fact that is one."""

    def __init__(self, task: Task) -> None:
        self._task, self._forest = task, task.forest
        self._numbers: dict[Hashable, int] = {"true": TRUE, "goal": GOAL}
        self._undefined: list[Any] = []
        self._rules: list[tuple[int, int, tuple[int, ...]]] = []  # the head, the owner and the conditions
        self._ways: dict[Hashable, list[tuple[int, ...]]] = {}
        self._branches: dict[Tree, dict[int | None, list[tuple[int, Tree]]]] = {}
        self.literals: dict[Literal, int] = {}
        self._writers: dict[Field, list[tuple[int, Tree]]] = {}
        for number, operator in enumerate(task.operators):
            for field, tree in operator.tables:
                self._writers.setdefault(field, []).append((number, tree))
        goals = self._conjuncts(task.wanted)
        self._rules.append((GOAL, AXIOM, goals))
        while self._undefined:
            limits.check("preparing the search")
            self._define(self._undefined.pop())
        self.facts = len(self._numbers)
        self._rules.sort(key=lambda rule: rule[1])
        watchers: list[list[int]] = [[] for _ in range(self.facts)]
        for number, (_, _, conditions) in enumerate(self._rules):
            for fact in conditions:
                watchers[fact].append(number)
        heads, owners, conditions = zip(*self._rules)
        columns = (goals, heads, owners, *_ragged(conditions), *_ragged(watchers))
        self._arrays = [np.array(column, np.int64) for column in columns]
        task.meter.spent += 10 * len(self._rules)

    def explore(self, labels: Any, weights: Any, strict: bool) -> tuple[Any, ...]:
        """See `_explore`. `labels` has a row of 64-bit words for each fact, and a bit for each world."""
        words = labels.shape[1]
        labels[TRUE] = -1
        blank = np.zeros(max(self.facts, len(self._task.operators)) * words, np.int64)
        self._task.meter.spent += 30 + len(self._rules) * (1 + words) / 100
        return _kernel(labels.ravel(), blank, words, weights, strict, *self._arrays)

    def _number(self, fact: Hashable) -> int:
        if fact not in self._numbers:
            self._numbers[fact] = len(self._numbers)
            self._undefined.append(fact)
        return self._numbers[fact]

    def _define(self, fact: Any) -> None:
        head = self._numbers[fact]
        if isinstance(fact, Condition):
            self._rules.append((head, GATE, self._conjuncts(fact)))
        elif isinstance(fact[0], Tree):
            self._rules += ((head, AXIOM, way or (TRUE,)) for way in self._ways_to(*fact))
        else:
            self.literals[fact] = head
            field, position = fact
            for number, tree in self._writers.get(field, ()):
                operator = self._task.operators[number]
                if field.ones == 1:  # an atom needs no achiever while it has the value
                    tree = self._forest.restrict(tree, field.mask, (1 - position) << field.shift)
                for way in self._ways_to(tree, position, operator):
                    self._rules.append((head, number, (self._number(operator.precondition), *way)))

    def _conjuncts(self, condition: Condition) -> tuple[int, ...]:
        facts = []
        for mask in dict.fromkeys(self._task.masks[shift] for shift in bits(condition.mask)):
            shift = next(bits(mask))
            facts.append(self._number((Field(shift, mask >> shift), (condition.value & mask) >> shift)))
        return (*facts, *(self._number((tree, 1, None)) for tree in condition.trees)) or (TRUE,)

    def _ways_to(self, root: Tree, position: int, operator: Operator | None) -> list[tuple[int, ...]]:
        """The conditions of each path on which a tree can give the value. Shared subtrees are facts."""
        operator = operator if root.reads >> self._forest.width else None  # only its draws matter
        key = root, position, operator
        if key not in self._ways:
            ways = self._ways[key] = []
            stack: list[tuple[Tree, tuple[int, ...]]] = [(root, ())]
            while stack:
                tree, way = stack.pop()
                if not tree.reads:
                    ways += [way] if position in _values(tree) else []
                elif tree is not root and tree.parents > 1 and tree.reads != tree.ones << tree.shift:
                    ways.append((*way, self._number((tree, position, operator))))
                else:
                    stack += ((child, way + test) for child, test in self._steps(tree, position, operator))
        return self._ways[key]

    def _steps(
        self, tree: Tree, position: int, operator: Operator | None
    ) -> Iterator[tuple[Tree, tuple[int, ...]]]:
        if tree not in self._branches:
            groups = self._branches[tree] = {}
            for i, child in enumerate(tree.children):
                for value in [None] if child.reads else _values(child):
                    groups.setdefault(value, []).append((i, child))
        arrived, onward = (self._branches[tree].get(value, []) for value in (position, None))
        if len(arrived) == len(tree.children):
            yield arrived[0][1], ()
            return
        field = Field(tree.shift, tree.ones)
        drawn = dict(operator.draws).get(field) if operator else None
        for i, child in arrived + onward:
            if child.reads and len(arrived) == len(tree.children) - 1:  # any other value would do as well
                yield child, ()
            else:
                yield child, (self._number((drawn, i, operator) if drawn else (field, i)),)


def _values(leaf: Tree) -> tuple[int, ...]:
    return getattr(leaf.value, "support", (leaf.value,))


def _ragged(rows: Any) -> tuple[list[int], list[int]]:
    return [0, *accumulate(map(len, rows))], [item for row in rows for item in row]


def _explore(
    watch: int,
    labels: Any,
    blank: Any,
    words: int,
    weights: Any,
    strict: bool,
    goals: Any,
    heads: Any,
    owners: Any,
    starts: Any,
    conditions: Any,
    watch_starts: Any,
    watchers: Any,
) -> tuple[Any, ...]:
    """Grow a planning graph in many worlds at once, and extract one relaxed plan that serves them all.

    If `strict`, an operator waits until its precondition holds in every world. The results are: the
    plan's length, or -1 if no world reaches some goal; the mean length of the part that a world needs;
    its first steps, and the weight of the worlds that need each; and (layer, word, worlds), flattened,
    for each arrival at the goal.
    """
    reached, promised = labels.copy(), labels.copy()
    queued = blank.copy()
    queue = [TRUE]
    for fact in range(GOAL + 1, len(labels) // words):
        for word in range(words):
            if labels[fact * words + word] != 0 and queued[fact] == 0:
                queued[fact] = 1
                queue.append(fact)
    events = queue[:0]  # flattened (rule, word, worlds, layer), causes before their effects
    arrivals = queue[:0]
    layer, done, complete = 0, 0, 0
    while done < len(queue) and complete < words:
        steps = queue[:0]
        while done < len(queue):
            fact = queue[done]
            queued[fact] = 0
            done += 1
            for watcher in range(watch_starts[fact], watch_starts[fact + 1]):
                rule = watchers[watcher]
                head, owner = heads[rule], owners[rule]
                blocked = False
                if strict and owner == GATE:
                    for i in range(starts[rule], starts[rule + 1]):
                        for word in range(words):
                            blocked = blocked or reached[conditions[i] * words + word] != -1
                for word in range(0 if blocked else words):
                    worlds = ~promised[head * words + word]
                    i = starts[rule]
                    while worlds != 0 and i < starts[rule + 1]:
                        worlds &= reached[conditions[i] * words + word]
                        i += 1
                    if worlds == 0:
                        continue
                    promised[head * words + word] |= worlds
                    record = steps if owner >= 0 else events
                    for item in (rule, word, worlds, layer):
                        record.append(item)
                    if owner < 0:
                        reached[head * words + word] |= worlds
                        if queued[head] == 0:
                            queued[head] = 1
                            queue.append(head)
                    if head == GOAL:
                        complete += reached[head * words + word] == -1
                        for item in (layer, word, worlds):
                            arrivals.append(item)
        for i in range(0, len(steps), 4):
            head = heads[steps[i]]
            reached[head * words + steps[i + 1]] |= steps[i + 2]
            if queued[head] == 0:
                queued[head] = 1
                queue.append(head)
        for item in steps:
            events.append(item)
        layer += 1

    needed, later, now = blank.copy(), blank.copy(), blank.copy()
    length, mean = 0, 0.0
    first, shares = queue[:0], [0.0][:0]
    for fact in goals:
        somewhere = 0
        for word in range(words):
            needed[fact * words + word] = -1
            somewhere |= reached[fact * words + word]
        if somewhere == 0:
            return -1, mean, first, shares, arrivals
    event, chosen = len(events) - 4, blank.copy()
    while layer > 0:
        layer -= 1
        operators = queue[:0]
        while event >= 0 and events[event + 3] == layer:
            rule, word = events[event], events[event + 1]
            worlds = events[event + 2] & needed[heads[rule] * words + word]
            event -= 4
            if worlds == 0:
                continue
            for i in range(starts[rule], starts[rule + 1]):
                needed[conditions[i] * words + word] |= worlds
            owner = owners[rule]
            if owner >= 0:
                now[owner * words + word] |= worlds
                for other in range(words if strict else 0):
                    needed[conditions[starts[rule]] * words + other] = -1
                if chosen[owner] != layer + 1:
                    length += chosen[owner] == 0
                    chosen[owner] = layer + 1
                    operators.append(owner)
        for owner in operators:
            # One use of an operator serves different worlds at different layers, but none of them twice.
            again, share = False, 0.0
            for word in range(owner * words, (owner + 1) * words):
                again = again or now[word] & later[word] != 0
            for word in range(words):
                worlds = now[owner * words + word]
                later[owner * words + word] = worlds if again else worlds | later[owner * words + word]
                now[owner * words + word] = 0
                for bit in range(64 if worlds != 0 else 0):
                    share += (worlds >> bit & 1) * weights[64 * word + bit]
            length += again
            mean += share
            if layer == 0:
                first.append(owner)
                shares.append(share)
    return length, mean, first, shares, arrivals


_kernel = Kernel(_explore)
