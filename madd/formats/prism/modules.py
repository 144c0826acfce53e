"""The meaning of a PRISM program: its variables, the commands of its modules, and how they synchronise."""

from dataclasses import replace
from typing import Any, NamedTuple

from madd.formats.prism.program import Declaration, ModelFile, Module, WrittenCommand, declare
from madd.formats.prism.scope import Reading, Scope
from madd.formats.prism.syntax import MAX_NESTING, Phrase
from madd.model.commands.composition import Overlaps
from madd.model.commands.system import Command, Outcome, Rewards, System
from madd.model.expressions.terms import cases, chain
from madd.model.mdp import require_few
from madd.runtime.errors import InputError, unknown


class _Move(NamedTuple):
    """A label, which is empty for `[]`, and the commands of each module that takes part."""

    label: str
    groups: tuple[list[Command], ...]


class Modules:
    def __init__(self, program: ModelFile, reading: Reading) -> None:
        self._program, self.scope = program, Scope(program.definitions.names, reading, {})
        self._owners: dict[str, str | None] = {}  # each variable's module, unless it is global

    def system(self) -> System:
        program, scope = self._program, self.scope
        if not program.modules:
            raise InputError("the model has no module")
        for declared in program.globals:
            self._declare(declared, scope, None)
        copies = {name: self._copy(module) for name, module in program.modules.items()}
        for name, (module, inner) in copies.items():
            for declared in module.variables:
                self._declare(declared, inner, name)
        moves = {name: self._moves(name, *copy) for name, copy in copies.items()}
        names = [module.name for module in program.modules.values()]
        composed = self._composed(program.composition or names[0].like("||", [], *names), moves)
        for name in moves:
            raise InputError(f"the module '{name}' is missing from system ... endsystem")
        labels = {c.label.parts[0] for module in program.modules.values() for c in module.commands}
        earned = self._rewards({"", *labels, *(move.label for move in composed)})
        overlaps, reading = Overlaps(), scope.reading
        joined = (overlaps.synchronisation(*move, earned.get(move.label, {})) for move in composed)
        return System(
            reading.states,
            tuple(filter(None, joined)),
            chain("and", reading.starts) if program.initial is None else scope.condition(program.initial),
            bool(program.is_chain),
            {name: scope.condition(node) for name, node in program.definitions.labels.items()},
            dict.fromkeys(program.rewards, 0) | dict(earned.get(None, {})),
            reading.present,
        )

    def _copy(self, module: Module) -> tuple[Module, Scope]:
        """The module that has the text of this one, and the scope in which to read it."""
        renaming: dict[str, str] = {}
        for _ in range(MAX_NESTING):
            if module.base is None:
                return module, replace(self.scope, renaming=renaming) if renaming else self.scope
            renaming |= {old: renaming.get(new, new) for old, new in module.renaming.items()}
            if module.base.parts[0] not in self._program.modules:
                raise unknown("module", module.base.parts[0], self._program.modules, module.base.place())
            module = self._program.modules[module.base.parts[0]]
        raise module.name.error(f"the module '{module.name.parts[0]}' is a copy of itself")

    def _declare(self, declared: Declaration, scope: Scope, owner: str | None) -> None:
        [written] = declared.name.parts
        name = scope.renaming.get(written, written)
        if name in scope.variables or name in scope.names:
            advice = f"; the module '{owner}' must rename it" if scope.renaming and name == written else ""
            raise declared.name.error(f"the name '{name}' is declared twice{advice}")
        if declared.initial and self._program.initial:
            raise declared.initial.error(
                "a variable cannot have its own init in a model with init ... endinit"
            )
        scope.variables[name], self._owners[name] = scope.variable(declared, name, starts_low=True), owner

    def _moves(self, name: str, module: Module, scope: Scope) -> list[_Move]:
        labelled: dict[str, list[Command]] = {}
        moves = []
        for number, written in enumerate(module.commands, 1):
            command, [label] = self._command(written, scope, name, number), written.label.parts
            label = scope.renaming.get(label, label)
            if label not in labelled:
                moves.append(_Move(label, (labelled.setdefault(label, []) if label else [],)))
            (labelled[label] if label else moves[-1].groups[0]).append(command)
        return moves

    def _command(self, written: WrittenCommand, scope: Scope, module: str, number: int) -> Command:
        guard, outcomes = scope.condition(written.guard), []
        for probability, assignments in written.updates:
            values: dict[str, Any] = {}
            for target, value in assignments:
                name = scope.renaming.get(target.parts[0], target.parts[0])
                if name not in scope.variables:
                    raise unknown("variable", name, scope.variables, target.place())
                if (owner := self._owners[name]) not in (None, module):
                    raise target.error(
                        f"the module '{module}' cannot update '{name}', which belongs to '{owner}'"
                    )
                term = scope.closed(value, scope.variables[name].type)
                declare(values, target.like("name", name), term, "update of")
            changes = ((scope.variables[name].term, value) for name, value in values.items())
            outcomes.append(Outcome(scope.number(probability), {x: v for x, v in changes if v is not x}))
        return Command(guard, tuple(outcomes), f"{module}.{number}", written.label.place)

    def _composed(self, node: Phrase, unused: dict[str, list[_Move]]) -> list[_Move]:
        if node.operator == "name":
            if node.parts[0] in self._program.modules.keys() - unused.keys():
                raise node.error(f"the module '{node.parts[0]}' occurs twice")
            if node.parts[0] not in unused:
                raise unknown("module", node.parts[0], unused, node.place())
            return unused.pop(node.parts[0])
        detail, first, *others = node.parts
        moves = self._composed(first, unused)
        if node.operator == "rename":
            return [move._replace(label=detail.get(move.label, move.label)) for move in moves]
        for other in others:
            offers, added = dict[str, list[_Move]](), self._composed(other, unused)
            for move in added:
                offers.setdefault(move.label, []).append(move)
            common = {move.label for move in moves} & offers.keys() - {""}
            shared = common if node.operator == "||" else set(detail)
            pairs = sum(len(offers.get(move.label, ())) for move in moves if move.label in shared)
            require_few(len(moves) + len(added) + pairs, "actions", None)
            moves = [
                _Move(move.label, move.groups + partner.groups)
                for move in moves
                for partner in (offers.get(move.label, ()) if move.label in shared else [_Move("", ())])
            ] + [move for move in added if move.label not in shared]
        return moves

    def _rewards(self, labels: set[str]) -> dict[str | None, Rewards]:
        """What each label earns, and under None what a state does."""
        parts: dict[str | None, dict[str, list[Any]]] = {}
        for name, items in self._program.rewards.items():
            for item in items:
                if item.label and item.label.parts[0] not in labels:
                    raise unknown("action", item.label.parts[0], sorted(labels - {""}), item.label.place())
                label = item.label.parts[0] if item.label else None
                earned = cases([self.scope.condition(item.guard), self.scope.number(item.value), 0])
                parts.setdefault(label, {}).setdefault(name, []).append(earned)
        return {label: {name: chain("+", x) for name, x in each.items()} for label, each in parts.items()}
