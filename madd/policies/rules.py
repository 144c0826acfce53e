"""A policy for people to read: as a list of rules, or as a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

from madd.base.variables import Variable, spell
from madd.meta.diagram import Diagram
from madd.meta.order import by_rank
from madd.runtime import limits
from madd.runtime.errors import InputError

HEADING = "# The first rule that matches gives the action, in any state that was solved and has not ended."
MAX_LINES = 2_000_000

_TIES_SHOWN = 3


class Rule(NamedTuple):
    """If each variable has one of its positions, the action. `ties` counts by action the `states` where it ties."""

    tests: Sequence[tuple[Variable, Sequence[int]]]
    action: str
    states: int = 0
    ties: Sequence[tuple[str, int]] = ()


def as_rules(stages: Iterable[tuple[range, Iterable[Rule]]], stepwise: bool) -> str:
    lines = [HEADING]
    for steps, rules in stages:
        if stepwise:
            lines += ["", f"step {steps[0]}:" if len(steps) == 1 else f"steps {steps[0]} to {steps[-1]}:"]
        for count, rule in enumerate(rules):
            tests = " and ".join(_one_line(_condition(*test)) for test in rule.tests)
            opening = f"if {tests}" if tests else "otherwise" if count else "always"
            lines.append(f"{'  ' * stepwise}{opening}: {_one_line(rule.action)}{_ties(rule)}")
            _require_room(len(lines))
    return "\n".join(lines) + "\n"


def _ties(rule: Rule) -> str:
    shown = [
        _one_line(name) + f" in {count:,} of {rule.states:,} states" * (count < rule.states)
        for name, count in rule.ties[:_TIES_SHOWN]
    ]
    more = [f"{len(rule.ties) - _TIES_SHOWN:,} more"] * (len(rule.ties) > _TIES_SHOWN)
    return f"  # ties with {'; '.join(shown + more)}" if shown else ""


@dataclass(frozen=True, eq=False)
class _Node:
    """An action's name; or a variable with the positions that lead to each branch, and the rules that they take."""

    label: Any
    branches: tuple[tuple["_Node", tuple[int, ...]], ...] = ()
    size: int = 1


def paths_of(diagram: Diagram) -> Iterator[Rule]:
    """Rules for a policy whose states are too many to cover one by one.

    States without an action may match any rule, so tests that only set them apart are left out.
    """
    unique = cache(_Node)

    def test(x: Variable, children: list[_Node | None]) -> _Node | None:
        ways: dict[_Node, list[int]] = {}
        for position, child in enumerate(children):
            if child:
                ways.setdefault(child, []).append(position)
        if len(ways) < 2:
            return next(iter(ways), None)
        # The last branch needs no condition, so it should be the one with the most rules.
        order = sorted(ways, key=lambda child: (child.size, len(ways[child]), -ways[child][0]))
        return unique(
            x, tuple((child, tuple(ways[child])) for child in order), sum(each.size for each in order)
        )

    if not (root := diagram.shape.fold((None if x is None else _Node(x) for x in diagram.values), test)):
        return
    _require_room(root.size)
    stack: list[tuple[_Node, tuple[Any, ...]]] = [(root, ())]
    while stack:
        limits.check("writing the rules")
        node, tests = stack.pop()
        if not node.branches:
            yield Rule(tests, node.label)
        for i, (child, positions) in enumerate(reversed(node.branches)):
            stack.append((child, (*tests, (node.label, positions)) if i else tests))


def _condition(variable: Variable, positions: Sequence[int]) -> str:
    if variable.is_boolean:
        return variable.name if positions[0] else f"not {variable}"
    names = {i: spell(variable.values[i]) for i in positions}
    if len(names) == 1:
        return f"{variable} is {names[positions[0]]}"
    if not variable.is_ordered:
        return f"{variable} in {{{', '.join(names.values())}}}"
    runs = list(zip((i for i in names if i - 1 not in names), (i for i in names if i + 1 not in names)))
    if len(runs) > 1:
        ranges = (names[low] if low == high else f"{names[low]} to {names[high]}" for low, high in runs)
        return f"{variable} in {{{', '.join(ranges)}}}"
    ((low, high),) = runs
    if high == variable.arity - 1:
        return f"{variable} >= {names[low]}"
    return f"{names[low]} <= " * (low > 0) + f"{variable} <= {names[high]}"


def _one_line(text: str) -> str:
    return text if text.isprintable() else repr(text)


def as_table(stages: Sequence[tuple[range, Diagram]], stepwise: bool) -> Iterator[list[Any]]:
    """A header, and a row for each path to an action's name. An empty cell stands for any value."""
    _require_room(sum(_paths(diagram) for _, diagram in stages))
    tested = sorted({x for _, diagram in stages for x in diagram.variables}, key=by_rank)
    yield [*["first step", "last step"] * stepwise, *tested, "action"]
    for steps, diagram in stages:
        for path, action in diagram.paths():
            limits.check("writing the table")
            if action is not None:
                yield [*[steps[0], steps[-1]] * stepwise, *(_cell(path.get(x, "")) for x in tested), action]


def _cell(value: Any) -> Any:
    return value if isinstance(value, Real) and not isinstance(value, bool) else spell(value)


def _paths(diagram: Diagram) -> int:
    return diagram.shape.fold((int(name is not None) for name in diagram.values), lambda _, below: sum(below))


def _require_room(lines: int) -> None:
    if lines > MAX_LINES:
        raise InputError(f"the policy takes more than the limit of {MAX_LINES:,} lines; save it as JSON")
