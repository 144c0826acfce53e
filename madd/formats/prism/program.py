"""The declarations of a PRISM model or property file, as they are written. JANI shares some of their kinds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from madd.formats.prism.grammar import ExpressionParser, PropertyParser
from madd.formats.prism.syntax import END, MAX_NESTING, TOO_DEEP, Phrase, Tokens, is_name, is_quoted
from madd.runtime import limits

IS_CHAIN = {"mdp": False, "nondeterministic": False, "dtmc": True, "probabilistic": True}
# What is not supported, by the words that bring it in.
REFUSED = {
    **dict.fromkeys(("ctmc", "stochastic", "ctmdp", "ma", "rate"), "continuous time"),
    **dict.fromkeys(("pta", "ta", "sta", "clock", "invariant"), "clocks"),
    **dict.fromkeys(("ha", "pha", "sha", "continuous"), "continuous time with clocks"),
    **dict.fromkeys(("pomdp", "observable", "observables"), "observations"),
    "popta": "observations and clocks",
    **dict.fromkeys(("smg", "csg", "tsg", "stpg", "tptg", "player"), "games"),
    **dict.fromkeys(("imdp", "idtmc"), "intervals of probabilities"),
}
_TYPES = {"int": "int", "double": "real", "bool": "bool"}


def refusal(word: str) -> str:
    return f"'{word}' needs {REFUSED[word]}, which madd does not support; it reads MDPs and discrete-time Markov chains"


class Constant(NamedTuple):
    name: Phrase
    type: str
    value: Phrase | None
    low: Phrase | None = None
    high: Phrase | None = None


class Function(NamedTuple):
    type: str
    parameters: Mapping[str, str]  # with their types
    body: Phrase


class Declaration(NamedTuple):
    """A variable. A bound that is left out is as far away as the limit allows."""

    name: Phrase
    type: str
    low: Phrase | None
    high: Phrase | None
    initial: Phrase | None


@dataclass
class Definitions:
    """`names` has constants, functions, and the nodes of formulas."""

    names: dict[str, Constant | Function | Phrase] = field(default_factory=dict)
    labels: dict[str, Phrase] = field(default_factory=dict)
    properties: dict[str, Phrase] = field(default_factory=dict)


def declare(table: dict[str, Any], name: Phrase, value: Any, what: str) -> None:
    if name.parts[0] in table:
        raise name.error(f"the {what} '{name.parts[0]}' is declared twice")
    table[name.parts[0]] = value


class Update(NamedTuple):
    probability: Phrase
    assignments: list[tuple[Phrase, Phrase]]  # a name and its value


class WrittenCommand(NamedTuple):
    label: Phrase  # a name, which is empty if the command moves alone
    guard: Phrase
    updates: list[Update]


class Module(NamedTuple):
    """Its own variables and commands, or else those of the module `base` under a renaming."""

    name: Phrase
    variables: list[Declaration]
    commands: list[WrittenCommand]
    base: Phrase | None
    renaming: dict[str, str]


class RewardItem(NamedTuple):
    label: Phrase | None  # None for a state's reward
    guard: Phrase
    value: Phrase


@dataclass
class ModelFile:
    """A model. `composition` has the operators `name`, `||`, `|||`, `|[]|` and `rename`."""

    is_chain: bool | None = None
    definitions: Definitions = field(default_factory=Definitions)
    globals: list[Declaration] = field(default_factory=list)
    modules: dict[str, Module] = field(default_factory=dict)
    rewards: dict[str, list[RewardItem]] = field(default_factory=dict)
    initial: Phrase | None = None
    composition: Phrase | None = None


def read_program(tokens: Tokens) -> ModelFile:
    return _Parser(ExpressionParser(tokens)).program()


def read_properties(tokens: Tokens) -> Definitions:
    """A property file. A property without a name goes by its text."""
    parser, found = _Parser(PropertyParser(tokens)), Definitions()
    while tokens.token != END:
        if not (tokens.accept(";") or parser.definition(found)):
            start, (name, formula) = tokens.node("name"), parser.named_property()
            if name is None:
                found.properties.setdefault(tokens.since(start.position), formula)
            else:
                declare(found.properties, start.like("name", name), formula, "property")
        limits.check("reading properties")
    return found


def read_property(tokens: Tokens) -> tuple[str | None, Phrase]:
    """A text that is one property: its name, if it has one, and its formula."""
    found = _Parser(PropertyParser(tokens)).named_property()
    tokens.accept(";")
    if tokens.token != END:
        raise tokens.unexpected("the end of the property")
    return found


class _Parser:
    def __init__(self, expressions: ExpressionParser) -> None:
        self._tokens, self.expression, self._ended = (
            expressions.tokens,
            expressions.expression,
            expressions.ended,
        )

    def named_property(self) -> tuple[str | None, Phrase]:
        tokens, name = self._tokens, None
        if is_quoted(tokens.token) and tokens.ahead(1) == ":":
            name, _ = tokens.take()[1:-1], tokens.take()
        return name, self.expression()

    def program(self) -> ModelFile:
        tokens, found = self._tokens, ModelFile()
        while (word := tokens.token) != END:
            start = tokens.node("name", word)
            if word in REFUSED:
                raise start.error(refusal(word))
            if self.definition(found.definitions):
                continue
            if word in IS_CHAIN:
                self._once(start, found.is_chain, "model type")
                found.is_chain = IS_CHAIN[tokens.take()]
            elif tokens.accept("global"):
                found.globals.append(self._variable())
            elif tokens.accept("module"):
                module = self._module()
                declare(found.modules, module.name, module, "module")
            elif tokens.accept("rewards"):
                name = (tokens.take()[1:-1] if is_quoted(tokens.token) else "") or str(len(found.rewards) + 1)
                declare(found.rewards, start.like("name", name), self._items(), "reward")
            elif tokens.accept("init"):
                self._once(start, found.initial, "init ... endinit")
                found.initial = self._ended("endinit")
            elif tokens.accept("system"):
                self._once(start, found.composition, "system ... endsystem")
                found.composition = self._composition(0)
                tokens.expect("endsystem")
            else:
                raise tokens.unexpected("a declaration, such as const, formula, module, label or rewards")
        return found

    def _once(self, start: Phrase, before: Any, what: str) -> None:
        if before is not None:
            raise start.error(f"there is a second {what}")

    def _name(self, what: str = "a name") -> Phrase:
        return self._tokens.node("name").like("name", self._tokens.name(what))

    def definition(self, into: Definitions) -> bool:
        """Read a constant, a formula or a label, if one comes next."""
        tokens = self._tokens
        if tokens.token == "const" or (tokens.token == "prob" and is_name(tokens.ahead(1))):
            kind = "real" if tokens.take() == "prob" else "int"
            kind = _TYPES[tokens.take()] if tokens.token in _TYPES else kind
            name = self._name("a constant's name")
            value = self.expression() if tokens.accept("=") else None
            declare(into.names, name, Constant(name, kind, value), "name")
        elif tokens.accept("formula"):
            name = self._name("a formula's name")
            tokens.expect("=")
            declare(into.names, name, self.expression(), "name")
        elif tokens.accept("label"):
            name = tokens.node("name").like("name", tokens.quoted("a label's name"))
            if name.parts[0] in ("init", "deadlock"):
                raise name.error(f'the label "{name.parts[0]}" is built in, and cannot be defined')
            tokens.expect("=")
            declare(into.labels, name, self.expression(), "label")
        else:
            return False
        tokens.expect(";")
        return True

    def _variable(self) -> Declaration:
        tokens, name = self._tokens, self._name("a variable, a command or 'endmodule'")
        tokens.expect(":")
        low = high = None
        if tokens.accept("["):
            kind, low, high = "int", self._ended(".."), self._ended("]")
        elif tokens.token in ("bool", "int"):
            kind = tokens.take()
        elif tokens.token == "clock":
            raise tokens.error(refusal("clock"))
        else:
            raise tokens.unexpected("a range such as [0..5], or bool")
        initial = self.expression() if tokens.accept("init") else None
        tokens.expect(";")
        return Declaration(name, kind, low, high, initial)

    def _module(self) -> Module:
        tokens, name = self._tokens, self._name("a module's name")
        if tokens.accept("="):
            base, renaming = self._name("the module to copy"), dict[str, str]()
            tokens.expect("[")
            for old, new in tokens.separated(",", lambda: self._pair("=")):
                declare(renaming, old, new, "renaming of")
            tokens.expect("]", "endmodule")
            return Module(name, [], [], base, renaming)
        module = Module(name, [], [], None, {})
        while not tokens.accept("endmodule"):
            if tokens.token == "invariant":
                raise tokens.error(refusal("invariant"))
            if tokens.token == "[":
                module.commands.append(self._command())
            else:
                module.variables.append(self._variable())
            limits.check("reading the model")
        return module

    def _pair(self, *between: str) -> tuple[Phrase, str]:
        old = self._name()
        self._tokens.expect(*between)
        return old, self._tokens.name()

    def _label(self) -> Phrase:
        tokens, start = self._tokens, self._tokens.node("name")
        tokens.expect("[")
        name = "" if tokens.token == "]" else tokens.name("an action's name or ']'")
        tokens.expect("]")
        return start.like("name", name)

    def _command(self) -> WrittenCommand:
        command = WrittenCommand(self._label(), self._ended("->"), self._tokens.separated("+", self._update))
        self._tokens.expect(";")
        return command

    def _update(self) -> Update:
        tokens = self._tokens
        if tokens.token == "[":
            raise tokens.error("intervals of probabilities are not supported")
        is_sure = tokens.ahead(2) == "'" or (tokens.token, tokens.ahead(1)) == ("true", ";")
        probability = tokens.node("literal", 1, "int") if is_sure else self._ended(":")
        return Update(probability, [] if tokens.accept("true") else tokens.separated("&", self._assignment))

    def _assignment(self) -> tuple[Phrase, Phrase]:
        if not self._tokens.accept("("):
            raise self._tokens.unexpected("an update such as (x'=1), or true")
        name = self._name("a variable")
        self._tokens.expect("'", "=")
        return name, self._ended(")")

    def _items(self) -> list[RewardItem]:
        tokens, items = self._tokens, []
        while not tokens.accept("endrewards"):
            label = self._label() if tokens.token == "[" else None
            items.append(RewardItem(label, self._ended(":"), self._ended(";")))
        return items

    def _composition(self, depth: int, operator: str = "||") -> Phrase:
        """`||` binds least, then `|||`, then `|[a, b]|`."""
        tokens = self._tokens
        if depth > MAX_NESTING:
            raise tokens.error(TOO_DEEP)

        def operand() -> Phrase:
            if operator == "|[]|":
                return self._process(depth + 1)
            return self._composition(depth + 1, "|||" if operator == "||" else "|[]|")

        def follows() -> bool:
            bars = tokens.token + tokens.ahead(1) + tokens.ahead(2)
            return operator == ("|||" if bars == "|||" else {"||": "||", "|[": "|[]|"}.get(bars[:2]))

        parts, labels = [operand()], list[str]()
        while follows() and not labels:
            if operator == "|[]|":
                tokens.expect("|", "[")
                labels = tokens.separated(",", tokens.name)
                tokens.expect("]", "|")
            else:
                tokens.expect(*operator)
            parts.append(operand())
        return parts[0].like(operator, labels, *parts) if parts[1:] else parts[0]

    def _process(self, depth: int) -> Phrase:
        tokens = self._tokens
        if tokens.accept("("):
            found = self._composition(depth)
            tokens.expect(")")
        else:
            found = self._name("a module's name")
        while tokens.token in ("/", "{"):
            if tokens.take() == "/":
                tokens.expect("{")
                renaming = dict.fromkeys(tokens.separated(",", tokens.name), "")
            else:
                pairs = tokens.separated(",", lambda: self._pair("<", "-"))
                renaming = {old.parts[0]: new for old, new in pairs}
            tokens.expect("}")
            found, depth = found.like("rename", renaming, found), depth + 1
            if depth > MAX_NESTING:
                raise found.error(TOO_DEEP)
        return found
