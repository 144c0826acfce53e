"""Valid schemas, by name. With the checker's rules they are sound and complete for the semantics.

In a form, f and g are formulas, c is an inequality, a is an action and x is a plan. `"c^x"` is the shift
of c: each term `B{y}(f)` becomes `B{x y}(f)`, and each number q becomes `q * B{x}(true)`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cpp.syntax.formula import (
    Atom,
    Comparison,
    Formula,
    Junction,
    Modal,
    Plan,
    Term,
    actions_in,
    as_formula,
    is_connective,
    is_inequality,
    rewriter,
    subformulas,
    terms_of,
)
from cpp.syntax.parser import as_plan, parse
from cpp.syntax.rewriting import shifted
from madd.runtime import limits
from madd.runtime.errors import InputError

Bindings = dict[str, Any]  # formulas for f, g and c; plans for x and a

_MOST_TERMS = 12  # in an instance of an inequality of the schemas, which have three at most


@dataclass(frozen=True)
class Schema:
    """The `forms` of some valid formulas, with letters that stand for any formula, action or plan."""

    name: str
    forms: tuple[str, ...]
    deterministic: bool = False  # valid only where no action has two successors from one state

    @cached_property
    def _patterns(self) -> dict[Formula, set[str]]:
        return {pattern: _letters(pattern) for pattern in map(parse, self.forms)}

    def instances(self, **given: Any) -> list[Formula]:
        """Each form as a formula, with the `given` formulas put for f, g and c, a plan for x and an action for a."""
        bindings = {
            name: as_plan(value) if name in "ax" else as_formula(value) for name, value in given.items()
        }
        if missing := sorted(set().union(*self._patterns.values()) - bindings.keys()):
            raise InputError(f"{self.name} needs a value for {', '.join(missing)}")
        if not _well_sorted(bindings):
            raise InputError("expected one action for a, and an inequality for c")
        return [_instantiate(pattern, bindings) for pattern in self._patterns]

    def covers(self, formula: Formula, expand: Callable[[Formula], Formula]) -> bool:
        """Whether the formula is an instance, once `expand` has spelt out the abbreviations of both."""
        for pattern, letters in self._patterns.items():
            for bindings in _guesses([(pattern, formula)], {}, letters):
                if _well_sorted(bindings) and expand(_instantiate(pattern, bindings)) is expand(formula):
                    return True
        return False


SCHEMAS = {
    name: Schema(name, tuple(forms), name == "DET")
    for name, *forms in (
        ("DIST", "[a](f -> g) -> ([a]f -> [a]g)"),
        ("NONNEG", "B{x}(f) >= 0"),
        ("ONE", "B(true) = 1"),
        ("ADD", "B{x}(f & g) + B{x}(f & ~g) = B{x}(f)"),
        ("CONG", "B{x}(f <-> g) = B{x}(true) -> B{x}(f) = B{x}(g)"),
        ("T", "K f -> f"),
        ("EXEC", "B{x a}(true) = B{x}(<a>true)"),
        ("BOUND", "B{x a}(f) <= B{x}(<a>f)"),
        ("TIGHT", "B{x a}(f) = B{x}(<a>f) <-> B{x}(<a>f & <a>~f) = 0"),
        ("POS", "B{x a}(f) > 0 <-> B{x}(<a>f) > 0"),
        ("SHIFT", '[a]c <-> [a]false | "c^a"'),
        ("AGREE", "<a>c -> [a]c"),
        ("INTRO", '"c^x" -> B{x}(f & c) = B{x}(f)', '~"c^x" -> B{x}(f & c) = 0'),
        ("K4", "c -> K c", "~c -> K ~c"),
        ("RECALL", "K [a]f -> [a]K f"),
        ("NOLEARN", "<a>K f -> K [a]f"),
        ("SANDWICH", "B((|x|)f) <= B{x}(f) <= B(<x>f)", "B((|x|)f) <= B{x}(f)", "B{x}(f) <= B(<x>f)"),
        ("SURE", "B{x}(true) = 1 <-> K (|x|)true"),
        ("DET", "B{x}(f) = B(<x>f)"),
    )
}


def _letters(pattern: Formula) -> set[str]:
    atoms = (part.name for part in subformulas(pattern) if isinstance(part, Atom))
    return {letter for name in atoms for letter in name.split("^")} | set(actions_in(pattern))


def _well_sorted(bindings: Bindings) -> bool:
    return len(bindings.get("a", "a")) == 1 and ("c" not in bindings or is_inequality(bindings["c"]))


def _instantiate(pattern: Formula, bindings: Bindings) -> Formula:
    def plan(letters: Plan) -> Plan:
        return tuple(action for letter in letters for action in bindings[letter])

    def rule(part: Formula, children: list[Formula]) -> Formula:
        if isinstance(part, Atom):
            letter, _, shift = part.name.partition("^")
            return shifted(bindings[letter], bindings[shift]) if shift else bindings[letter]
        part = part.over(children)
        if isinstance(part, Comparison):
            return part.with_terms(lambda term: term and Term(plan(term.plan), term.body))
        return type(part)(plan(part.plan), part.body) if isinstance(part, Modal) else part

    return rewriter(rule)(pattern)


def _guesses(pairs: Sequence[tuple[Any, Any]], bindings: Bindings, letters: set[str]) -> Iterator[Bindings]:
    """Values for all letters under which the patterns may match. A wrong guess costs only time."""
    limits.check("matching a schema")
    if bindings.keys() >= letters:
        yield bindings
    elif pairs:
        for inner, found in _readings(*pairs[0]):
            yield from _guesses([*inner, *pairs[1:]], found | bindings, letters)


def _readings(pattern: Any, given: Any) -> Iterator[tuple[list[tuple[Any, Any]], Bindings]]:
    """The ways to take a pattern and what it should match apart, each with what it says about letters."""
    if isinstance(pattern, Atom):
        yield [], {pattern.name: given}
    elif isinstance(pattern, Term):  # against any term of an inequality, however that is arranged
        terms = dict.fromkeys(
            term for part in subformulas(given, into=is_connective) for term in terms_of(part)
        )
        for plan, body in terms if len(terms) <= _MOST_TERMS else ():
            halves = {"x": plan[:-1], "a": plan[-1:]} if len(pattern.plan) == 2 else {"x": plan}
            yield [(pattern.body, body)], halves if pattern.plan else {}
    elif is_inequality(pattern):
        yield [(term, given) for term in terms_of(pattern)], {}
    elif type(pattern) is not type(given):
        yield [], {}
    elif isinstance(pattern, Modal):
        taken = len(given.plan) if pattern.plan == ("x",) else 1
        yield [(pattern.body, given.after(taken))], {pattern.plan[0]: given.plan[:taken]}
    elif isinstance(pattern, Junction):
        for cut in range(1, len(given.parts)):
            yield list(zip(pattern.parts, (given.of(given.parts[:cut]), given.of(given.parts[cut:])))), {}
    else:
        yield list(zip(pattern.children, given.children)), {}
