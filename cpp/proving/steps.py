"""Steps that cite earlier ones, and the derivation that ends in one of them, as text and as LaTeX."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from cpp.proofs.schemas import SCHEMAS
from cpp.syntax.formula import Atom, Formula, Is, Not, rewriter, subformulas
from cpp.syntax.rewriting import negation
from madd.runtime.recursion import Recursion, each, recursive

_LONG = 40  # characters, beyond which a subformula that recurs gets a name


@dataclass(frozen=True, eq=False)
class Step:
    """A theorem. What it cites may be worked out on demand, as most candidates are never used."""

    formula: Formula
    rule: str
    cited: "Sequence[Step] | Callable[[], Sequence[Step]]" = ()


def instances(name: str, **letters: Any) -> list[Step]:
    """A step for each form of a schema, without the double negations that substitution leaves."""
    plain = rewriter(
        lambda part, children: negation(*children) if isinstance(part, Not) else part.over(children)
    )
    return [Step(plain(formula), name) for formula in SCHEMAS[name].instances(**letters)]


class Derivation:
    """The steps that a conclusion rests on, each once, with names for long subformulas."""

    def __init__(self, conclusion: Step) -> None:
        steps = _in_order(conclusion)
        numbers = {formula: number for number, formula in enumerate(steps, 1)}
        self._names: dict[Formula, Formula] = {}
        *lemmas, theorem = steps
        written = [*self._shortened(lemmas, theorem), theorem]
        self._lines = [
            (formula, " ".join([rule, *(str(numbers[premise]) for premise in cited)]))
            for formula, (rule, cited) in zip(written, steps.values())
        ]

    def _shortened(self, formulas: list[Formula], theorem: Formula) -> list[Formula]:
        parts = list(subformulas(*formulas))
        uses = Counter(child for part in parts for child in part.children)
        taken = {part.name for part in subformulas(theorem) if isinstance(part, Atom | Is)}
        fresh = (Atom(name) for number in count(1) if (name := f"F{number}") not in taken)

        def rule(part: Formula, children: list[Formula]) -> Formula:
            short = part.over(children)
            if uses[part] < 2 or not part.children or len(str(short)) <= _LONG:
                return short
            self._names[name := next(fresh)] = short
            return name

        return list(map(rewriter(rule), formulas))

    def __len__(self) -> int:
        return len(self._lines)

    def text(self) -> str:
        """In the form that `cpp.check_proof` reads."""
        texts = [f"{i:>{len(str(len(self)))}}. {formula}" for i, (formula, _) in enumerate(self._lines, 1)]
        width = max((len(text) for text in texts if len(text) <= 2 * _LONG), default=0)
        lines = [f"let {name} = {formula}" for name, formula in self._names.items()]
        lines += (f"{text:{width}}  by {reason}" for text, (_, reason) in zip(texts, self._lines))
        return "\n".join(lines) + "\n"

    def latex(self) -> str:
        """As an array, for LaTeX's math mode."""
        rows = [f"& {name.latex()} := {formula.latex()} &" for name, formula in self._names.items()]
        rows += (rf"{i}. & {f.latex()} & \text{{{reason}}}" for i, (f, reason) in enumerate(self._lines, 1))
        return "\\begin{array}{rll}\n" + " \\\\\n".join(rows) + "\n\\end{array}\n"


def _in_order(conclusion: Step) -> dict[Formula, tuple[str, list[Formula]]]:
    """Each formula's rule and premises, after those of the premises. A formula keeps its first derivation."""
    found: dict[Formula, tuple[str, list[Formula]]] = {}

    def derive(step: Step) -> Recursion[Step, Formula]:
        if step.formula not in found:
            cited: list[Formula] = yield from each(step.cited() if callable(step.cited) else step.cited)
            found.setdefault(step.formula, (step.rule, list(dict.fromkeys(cited))))
        return step.formula

    recursive(derive)(conclusion)
    used = {conclusion.formula}
    for formula, (_, cited) in reversed(found.items()):
        used.update(cited if formula in used else ())
    return {formula: reason for formula, reason in found.items() if formula in used}
