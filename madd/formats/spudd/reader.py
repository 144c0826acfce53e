"""The sections of a SPUDD file."""

from functools import partial
from pathlib import Path
from typing import Any

from madd.base.variables import BOOLEAN, Variable
from madd.formats.request import Request
from madd.formats.spudd import initial
from madd.formats.spudd.scanner import END, Scanner
from madd.formats.spudd.trees import Trees
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import NUMERAL, Number, decimal, exact, show
from madd.model.dbn import DBN
from madd.model.mdp import MDP, Action, Sum, require_few
from madd.model.provenance import Provenance
from madd.model.query import DEFAULT_TOLERANCE, MAX_HORIZON, Query
from madd.runtime.errors import InputError, placed, unknown

_SECTIONS = "action, dd, init, reward, discount, tolerance or horizon"
_SETTINGS = {
    "discount": ("a discount from 0 to 1", lambda n: 0 <= n <= 1),
    "tolerance": ("a tolerance of zero or more", lambda n: n >= 0),
    "horizon": ("a horizon of 0 to 10^15 whole steps", lambda n: 0 <= n <= MAX_HORIZON and n % 1 == 0),
}


def read(text: str, path: Path, request: Request) -> MDP:
    request.refuse_parameters("SPUDD")
    if request.domain or request.problem:
        raise InputError("a SPUDD file is a whole model, and takes no domain or problem")
    return _Reader(Scanner(text, str(path))).model(path.stem)


class _Reader:
    def __init__(self, scanner: Scanner) -> None:
        self._in = scanner
        require_few(scanner.text.count("endaction"), "actions")
        self._variables: dict[str, Variable] = {}
        self._trees = self._declarations()
        self._notes: dict[str, str] = {}  # the first of each kind

    def model(self, name: str) -> MDP:
        scanner = self._in
        actions: dict[str, Action] = {}
        found: dict[str, Any] = {}
        factors: list[initial.InitialFactor] = []
        while scanner.token != END:
            start, word = scanner.start, scanner.token
            if word in found:
                raise scanner.error(f"the file gives its {word} twice")
            if scanner.skip("action"):
                action = self._action()
                if actions.setdefault(action.name, action) is not action:
                    raise scanner.error(f"action '{action.name}' is declared twice", start)
            elif scanner.skip("dd"):
                if (tree := scanner.name("a name for the tree")).startswith(initial.TREES):
                    factors += self._trees.factors()
                else:
                    self._trees.define(tree)
                scanner.expect("enddd")
            elif scanner.skip("unnormalised") or scanner.skip("unnormalized"):
                self._trees.unnormalised = True
            elif scanner.skip("init"):
                found[word] = self._initial(self._trees.factors())
            elif scanner.skip("belief"):
                found[word] = self._belief(start)
            elif scanner.skip("reward"):
                found[word] = _nonzero(self._trees.summands())
            elif word in _SETTINGS:
                scanner.take()
                found[word] = self._number(*_SETTINGS[word])
            elif word == "(" and (scanner.bracketed() or "")[1:].split()[:1] == ["observations"]:
                raise scanner.error(
                    "the file has observations, so it is a POMDP; madd solves fully observable MDPs"
                )
            else:
                raise scanner.expected(_SECTIONS)
        if not actions:
            raise scanner.expected("an action")
        for wanted in (["reward"], ["discount"], ["tolerance", "horizon"]):
            if not found.keys() & wanted:
                raise scanner.expected(" or ".join(f"'{word}'" for word in wanted))
        starts = [found[word] for word in ("init", "belief") if word in found]
        starts += [self._initial(factors)] if factors else []
        if len(starts) > 1:
            raise scanner.error("the file gives its initial distribution twice")
        tolerance = float(min(found.get("tolerance", 0), 1))
        if "tolerance" in found and not 0 < tolerance <= DEFAULT_TOLERANCE:
            ignored = f"the file's tolerance of {show(found['tolerance'])} is not followed"
            self._notes["tolerance"] = f"{ignored}; the default is {DEFAULT_TOLERANCE:g}"
        horizon = int(found["horizon"]) if "horizon" in found else None
        return MDP(
            name,
            tuple(self._variables.values()),
            tuple(actions.values()),
            reward=found["reward"],
            final_reward=found["reward"],
            initial=starts[0] if starts else None,
            query=Query(horizon=horizon, discount=found["discount"], tolerance=tolerance or None),
            provenance=Provenance((*self._trees.rescalings.notes, *self._notes.values())),
        )

    def _declarations(self) -> Trees:
        """Read the variables, whose form shows whether the dialect labels its branches."""
        scanner = self._in
        require_few((scanner.bracketed() or "").count("(") - 1, "variables")
        labelled = scanner.skip("(")
        scanner.expect("variables")
        if not labelled:
            require_few(len((scanner.bracketed() or "")[1:-1].split()), "variables")
            scanner.expect("(")
        declared: dict[Variable, list[int]] = {}
        while not scanner.skip(")"):
            if labelled:
                scanner.expect("(", "to open a variable, or ')'")
            start, name = scanner.start, scanner.name("a variable's name")
            values = [] if labelled else ["true", "false"]
            while labelled and not scanner.skip(")"):
                values.append(scanner.name(f"a value of {name}, or ')'"))
            if name in self._variables:
                raise scanner.error(f"variable '{name}' is declared twice", start)
            if name.endswith("'") or NUMERAL.fullmatch(name):
                raise scanner.error(f"expected a variable's name, found {name}", start)
            with placed(partial(scanner.place, start)):
                own = BOOLEAN if sorted(values) == ["false", "true"] else values
                self._variables[name] = variable = Variable(name, own, len(declared))
            declared[variable] = list(map(variable.position, values))
        return Trees(scanner, declared, labelled)

    def _action(self) -> Action:
        scanner, start = self._in, self._in.start
        name = scanner.name("the action's name")
        number = self._number("a cost") if NUMERAL.fullmatch(scanner.token) else 0
        costs = None
        tables: dict[Variable, Diagram] = {}
        while not scanner.skip("endaction"):
            offset, word = scanner.start, scanner.name("a variable, 'cost' or 'endaction'")
            variable = self._variables.get(word)
            if variable is not None and variable not in tables:
                tables[variable] = self._trees.table(variable)
            elif word == "cost" and costs is None:
                costs = self._trees.summands()
            elif variable is not None or word == "cost":
                raise scanner.error(f"action {name} has two entries for {word}", offset)
            elif word in ("action", "reward") or scanner.token == END:
                raise scanner.error(f"expected 'endaction' to close action {name}, found '{word}'", offset)
            else:
                raise unknown("variable", word, self._variables, scanner.place(offset))
        if costs is None:
            costs = [Diagram.constant(number)]
        elif number:
            note = f"a cost tree replaces the number after an action's name, such as the {show(number)} of {name}"
            self._notes.setdefault("cost", note)
        if len(tables) < len(self._variables) and "entry" not in self._notes:
            kept = next(x for x in self._variables if x not in tables)
            self._notes["entry"] = (
                f"a variable without an entry keeps its value, such as {kept} in action {name}"
            )
        with placed(partial(scanner.place, start)):
            return Action(name, DBN.of(tables), reward=tuple(-cost for cost in _nonzero(costs)))

    def _initial(self, factors: list[initial.InitialFactor]) -> DBN:
        rescalings = None if self._trees.unnormalised else self._trees.rescalings
        return initial.initial(self._in, list(self._variables.values()), factors, rescalings)

    def _belief(self, start: int) -> DBN:
        """The first state's distribution, written like an action."""
        scanner, tables = self._in, {}
        while not scanner.skip("endbelief"):
            if scanner.token not in self._variables or scanner.token in tables:
                raise scanner.expected("a further variable or 'endbelief'")
            variable = self._variables[scanner.take()]
            tables[variable] = self._trees.table(variable)
        for x in self._variables.values():
            if x not in tables or not self._variables.keys().isdisjoint(tables[x].variables):
                raise scanner.error(f"the belief needs an entry for {x} that tests only next values", start)
        with placed(partial(scanner.place, start)):
            network = DBN.of(tables)
        return DBN(tables | dict(network.effects), network.draws)

    def _number(self, what: str, allowed: Any = lambda _: True) -> Number:
        """A numeral, or a tree that has one value."""
        scanner, start = self._in, self._in.start
        if scanner.token[:1] in ("(", "["):
            tree = reduce("+", self._trees.summands(), 0)
            if tree.is_constant and allowed(tree.values[0]):
                return tree.values[0]
            found = f"a test of {tree.variables[0]}" if tree.variables else decimal(tree.values[0])
            raise scanner.error(f"expected {what}, found {found}", start)
        try:
            number = exact(scanner.token)
        except InputError:
            raise scanner.expected(what) from None
        if not allowed(number):
            raise scanner.expected(what)
        scanner.take()
        return number


def _nonzero(terms: list[Diagram]) -> Sum:
    return tuple(term for term in terms if not term.is_constant or term.values[0] != 0)
