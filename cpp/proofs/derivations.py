"""Checking Hilbert-style derivations, written one step to a line as `3. FORMULA by RULE 1 2`."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cpp.deciding.smt import Constraints
from cpp.proofs.schemas import SCHEMAS
from cpp.syntax.formula import (
    MAX_DEPTH,
    TOO_DEEP,
    And,
    Atom,
    Box,
    Formula,
    Iff,
    Implies,
    Is,
    Junction,
    Modal,
    Not,
    rewriter,
)
from cpp.syntax.parser import parse
from cpp.syntax.rewriting import box, expansion
from madd.formats import examples
from madd.runtime import progress
from madd.runtime.errors import InputError, Place, unknown
from madd.runtime.files import PathLike, read_text
from madd.runtime.recursion import Recursion, each, recursive
from madd.runtime.results import Result

_CODE = re.compile(r'(?:[^"#]+|"(?:[^"\\]|\\.)*"?)*')  # a line up to its comment
_NUMBER = re.compile(r"\s*(\d+)[.):]\s")
_REASON = re.compile(r".*\sby\s+([A-Za-z]\w*)([\s,\d]*)", re.IGNORECASE)
_LET = re.compile(r"\s*let\s+([^\W\d]\w*)\s*:?=")
_MAX_PARTS = 100_000  # of a conjunction or disjunction; each name that is spelt out could double them
_CITATIONS = {"MP": (2,), "NEC": (1,), "RE": (1, 2), "VALUE": (0,)}  # TAUT and LIN cite any number of steps
RULES = ("TAUT", "LIN", *_CITATIONS)


@dataclass(frozen=True)
class Line:
    line: int
    step: str
    formula: Formula
    rule: str
    cited: tuple[str, ...]


@dataclass(frozen=True)
class ProofResult(Result):
    """A derivation's `theorem` if it is accepted; else the first bad `line`, its `step` and the `reason`."""

    theorem: Formula | None = None
    deterministic: bool = False  # the theorem is claimed for deterministic models only
    line: int | None = None
    step: str | None = None
    reason: str | None = None

    _keys = "accepted theorem? deterministic line? step? reason?"

    @property
    def accepted(self) -> bool:
        """Whether every step follows."""
        return self.theorem is not None

    def __bool__(self) -> bool:
        return self.accepted

    def __repr__(self) -> str:
        if not self.accepted:
            return f"rejected at line {self.line} (step {self.step}): {self.reason}"
        return f"accepted{' for deterministic models' if self.deterministic else ''}: {self.theorem}"


def read_proof(file: PathLike) -> ProofResult:
    """As `check_proof`, for the derivation in a file or the bundled `example:NAME`."""
    name = os.fspath(file)
    return check_proof(read_text(examples.locate(name, ".proof", kind="derivation")), name)


def check_proof(text: str, name: str = "proof") -> ProofResult:
    """Check the derivation in a text, and say what it proves or which step does not follow.

    Text that is no derivation is an error, whose message calls it by this `name`.
    """
    if not isinstance(text, str):
        raise InputError(
            f"expected a derivation's text, found {type(text).__name__}; read_proof takes a file"
        )
    lines, deterministic = _parse(text, name)
    referee = _Referee(deterministic)
    for done, line in enumerate(lines):
        progress.report("checking a derivation", done, len(lines))
        if reason := referee.objection(line):
            return ProofResult(None, deterministic, line.line, line.step, reason)
        referee.proved[line.step] = line.formula
    return ProofResult(lines[-1].formula, deterministic)


def _parse(text: str, name: str) -> tuple[list[Line], bool]:
    lines, deterministic, names = [], False, dict[Formula, Formula]()
    for number, whole in enumerate(text.split("\n"), 1):
        code = _CODE.match(whole)[0].rstrip()  # type: ignore[index]
        if code.lower().split() == ["assume", "deterministic"]:
            deterministic = True
        elif let := _LET.match(code):
            if Atom(let[1]) in names:
                raise InputError(f"{let[1]} already names a formula", Place(name, number))
            names[Atom(let[1])] = _read(code[let.end() :], names, Place(name, number, let.end() + 1))
        elif code:
            step, reason = _NUMBER.match(code), _REASON.fullmatch(code)
            if not step or not reason:
                wanted = "a step that ends like 'by MP 1 2'" if step else "a step that starts like '1. '"
                raise InputError(f"expected {wanted}, found {code.strip()[:60]!r}", Place(name, number))
            written = code[step.end() : reason.start(1)].rstrip()[: -len("by")]
            formula = _read(written, names, Place(name, number, step.end() + 1))
            lines.append(
                Line(number, step[1], formula, reason[1].upper(), tuple(re.findall(r"\d+", reason[2])))
            )
    if not lines:
        raise InputError("expected a derivation, found no steps", Place(name))
    return lines, deterministic


def _read(text: str, names: Mapping[Formula, Formula], place: Place) -> Formula:
    """The formula, with the names that `let` has given spelt out."""

    def rule(part: Formula, children: list[Formula]) -> Formula:
        whole = names[part] if part in names else part.over(children)
        if whole.depth > MAX_DEPTH:
            raise InputError(TOO_DEEP, place)
        if len(whole.children) > max(_MAX_PARTS, len(part.children)):
            raise InputError(f"with its names spelt out, a junction has over {_MAX_PARTS:,} parts", place)
        return whole

    return rewriter(rule)(parse(text, place)) if names else parse(text, place)


class _Referee:
    """Compares formulas with their abbreviations spelt out."""

    def __init__(self, deterministic: bool) -> None:
        self.deterministic = deterministic
        self.proved: dict[str, Formula] = {}
        self.expand = expansion()

    def objection(self, line: Line) -> str | None:
        rule, formula = line.rule, line.formula
        if line.step in self.proved:
            return f"there is already a step {line.step}"
        if rule not in SCHEMAS and rule not in RULES:
            return unknown("rule", rule, [*RULES, *SCHEMAS]).reason
        for step in line.cited:
            if step not in self.proved:
                return f"there is no earlier step {step}"
        cited = [self.proved[step] for step in line.cited]
        counts = (0,) if rule in SCHEMAS else _CITATIONS.get(rule, (len(cited),))
        if len(cited) not in counts:
            return f"{rule} cites {' or '.join(map(str, counts))} steps, not {len(cited)}"
        if rule in SCHEMAS:
            if SCHEMAS[rule].deterministic and not self.deterministic:
                return (
                    f"{rule} holds only in deterministic models, so it needs the line 'assume deterministic'"
                )
            right = SCHEMAS[rule].covers(formula, self.expand)
            return None if right else f"not an instance of {rule}: {'; '.join(SCHEMAS[rule].forms)}"
        steps = ", ".join(line.cited)
        match rule:
            case "MP":
                right = any(
                    self.same(major, Implies(minor, formula)) for minor, major in (cited, cited[::-1])
                )
                return None if right else f"neither of the steps {steps} says that the other implies this one"
            case "NEC":
                return None if self.necessitates(cited[0], formula) else f"not step {steps} under a box"
            case "VALUE":
                match self.expand(formula):
                    case Not(And((Atom() | Is() as one, Atom() | Is() as other))):
                        if one.name == other.name and one is not other:
                            return None
                return "not of the form ~(x is v & x is w), for two different values"
            case "RE":
                return self.replacement_objection(line, cited)
        if self.follows(cited, formula, arithmetic=rule == "LIN"):
            return None
        means = "linear arithmetic" if rule == "LIN" else "propositional logic"
        return f"does not follow{f' from {steps}' if steps else ''} by {means}"

    def same(self, one: Formula, other: Formula) -> bool:
        return self.expand(one) is self.expand(other)

    def necessitates(self, premise: Formula, formula: Formula) -> bool:
        body, whole = self.expand(premise), self.expand(formula)
        plan = whole.plan if isinstance(whole, Box) else ()
        added = len(plan) - (len(body.plan) if isinstance(body, Box) else 0)
        return added > 0 and box(plan[:added], body) is whole

    def follows(self, premises: Sequence[Formula], formula: Formula, arithmetic: bool) -> bool:
        """Whether it does with boxes as mere propositions, and inequalities too or else terms as unknowns."""
        constraints = Constraints()
        truth = constraints.linear(constraints.unknowns("Real") if arithmetic else None)
        for premise in premises:
            constraints.require(truth(self.expand(premise)))
        constraints.require(f"(not {truth(self.expand(formula))})")
        return constraints.solve() is None

    def replacement_objection(self, line: Line, cited: Sequence[Formula]) -> str | None:
        equivalence = cited[0]
        if not isinstance(equivalence, Iff):
            return f"step {line.cited[0]} is no equivalence"
        if len(cited) == 1 and not isinstance(line.formula, Iff):
            return "with one cited step, RE gives an equivalence"
        before, after = (cited[1], line.formula) if len(cited) == 2 else line.formula.children
        if self.differ_only_by(equivalence, before, after):
            return None
        what = f"this step and step {line.cited[1]}" if len(cited) == 2 else "the two sides"
        return f"{what} differ by more than the equivalence in step {line.cited[0]}"

    def differ_only_by(self, equivalence: Iff, before: Formula, after: Formula) -> bool:
        swaps = [equivalence.children, equivalence.children[::-1]]

        def define(pair: tuple[Formula, Formula]) -> Recursion[tuple[Formula, Formula], bool]:
            old, new = pair
            if self.same(old, new) or any(self.same(old, f) and self.same(new, g) for f, g in swaps):
                return True
            if isinstance(old, Modal) and type(new) is type(old) and old.plan[:1] == new.plan[:1] != ():
                return (yield old.after(1), new.after(1))
            if not isinstance(old, Junction) and not isinstance(new, Junction):
                alike = len(old.children) == len(new.children) and old.over(new.children) is new
                return alike and all((yield from each(zip(old.children, new.children))))
            kind = type(old) if isinstance(old, Junction) else type(new)
            olds, news = _parts(old, kind), _parts(new, kind)
            reached = [(0, 0)]  # how many parts of each can be paired off, singly or as the equivalents
            for i, j in reached:
                steps = [
                    (len(f), len(g))
                    for f, g in ([_parts(side, kind) for side in swap] for swap in swaps)
                    if olds[i : i + len(f)] == f and news[j : j + len(g)] == g
                ]
                if i < len(olds) and j < len(news) and (yield olds[i], news[j]):
                    steps.append((1, 1))
                reached.extend({(i + m, j + n) for m, n in steps}.difference(reached))
            return (len(olds), len(news)) in reached

        return recursive(define)((before, after))


def _parts(formula: Formula, kind: type) -> tuple[Formula, ...]:
    return formula.children if isinstance(formula, kind) else (formula,)
