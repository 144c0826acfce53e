"""Sets of ground atoms, and conjunctive queries over them by hash joins."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

from madd.formats.pddl.declarations import Symbols
from madd.formats.pddl.syntax import OBJECT, Atom, Parameters, is_variable
from madd.runtime import limits
from madd.runtime.errors import InputError

Row = tuple[str, ...]
Positions = tuple[int, ...]
Index = dict[Row, list[Atom]]  # atoms by what they have at some positions

MAX_BINDINGS = 2_000_000  # of one action or quantifier at a time


def picker(positions: Sequence[int]) -> Callable[[Row], Row]:
    """The function that takes these positions of a row, as a tuple however few they are."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _indexed(atoms: Iterable[Atom], positions: Positions, index: Index) -> Index:
    key = picker(positions)
    for atom in atoms:
        index.setdefault(key(atom), []).append(atom)
    return index


class Relations:
    """Ground atoms by predicate, in the order of their addition. Types are unary predicates here."""

    def __init__(self, symbols: Symbols) -> None:
        self.atoms: set[Atom] = set()
        self.of: defaultdict[str, list[Atom]] = defaultdict(list)
        self._symbols = symbols
        self._indexes: defaultdict[str, dict[Positions, Index]] = defaultdict(dict)

    def add(self, atoms: Iterable[Atom]) -> dict[str, list[Atom]]:
        """Add atoms, and return those that are new, by predicate."""
        news = defaultdict(list)
        for atom in atoms:
            if atom not in self.atoms:
                self.atoms.add(atom)
                news[atom[0]].append(atom)
        for predicate, new in news.items():
            self.of[predicate] += new
            for positions, index in self._indexes[predicate].items():
                _indexed(new, positions, index)
        return news

    def typing(self, parameters: Parameters, beside: Sequence[Atom]) -> list[Atom]:
        """Atoms that keep the parameters within their types, where the atoms `beside` them may not."""
        atoms: list[Atom] = []
        for variable, kind in parameters.items():
            if kind != OBJECT or not any(variable in atom for atom in beside):
                predicate = " ".join(("-", *kind))
                if predicate not in self.of:
                    self.add((predicate, name) for name in self._symbols.members(kind))
                atoms.append((predicate, variable))
        return atoms

    def index(self, predicate: str, positions: Positions) -> Index:
        """An index that keeps up with later additions."""
        if positions not in (indexes := self._indexes[predicate]):
            indexes[positions] = _indexed(self.of[predicate], positions, {})
        return indexes[positions]


class Join:
    """A plan to extend rows, which give objects to the terms `given`, so that all the atoms hold.

    `columns` has each term's place in a finished row. Each step joins the atom that should multiply the rows
    least, and one that shares no variable with them only as a last resort. A `leading` atom goes first.
    """

    def __init__(
        self, relations: Relations, atoms: Iterable[Atom], given: Row, leading: Atom | None = None
    ) -> None:
        self.columns = {term: place for place, term in enumerate(given)}
        self._relations = relations
        self._steps: list[tuple[str, Positions, Callable[[Row], Row], bool, list[tuple[int, int]]]] = []

        def growth(atom: Atom) -> tuple[bool, float]:
            free = sum(term not in self.columns for term in atom[1:])
            linked = not free or any(term in self.columns and is_variable(term) for term in atom[1:])
            return not linked, free and len(relations.of[atom[0]]) ** (free / (len(atom) - 1))

        waiting, width = list(dict.fromkeys(atoms)), len(given)
        while waiting:
            atom = leading if leading and not self._steps else min(waiting, key=growth)
            waiting.remove(atom)
            known = tuple(i for i in range(1, len(atom)) if atom[i] in self.columns)
            new = [i for i in range(1, len(atom)) if i not in known]
            firsts = {width + i: self.columns.setdefault(atom[i], width + i) for i in new}
            repeats = [(place, first) for place, first in firsts.items() if place != first]
            key = picker([self.columns[atom[i]] for i in known])
            self._steps.append((atom[0], known, key, bool(new), repeats))
            width += len(atom) if new else 0  # a row takes on the whole atom

    def run(self, row: Row, leaders: list[Atom] | None = None) -> list[Row]:
        """Every extension of the row; with `leaders`, those in which the leading atom is one of these."""
        rows = [row]
        for predicate, known, key, widens, repeats in self._steps:
            index = _indexed(leaders, known, {}) if leaders else self._relations.index(predicate, known)
            leaders = None
            if widens:
                matches = [index.get(key(row), ()) for row in rows]
                self._admit(sum(map(len, matches)), len(rows[0]))
                rows = [row + atom for row, atoms in zip(rows, matches) for atom in atoms]
            else:
                rows = [row for row in rows if key(row) in index]
            for i, j in repeats:
                rows = [row for row in rows if row[i] == row[j]]
            if not rows:
                break
        return rows

    def _admit(self, count: int, width: int) -> None:
        if count > MAX_BINDINGS:
            names = " ".join(term.partition("#")[0] for term in self.columns if is_variable(term))
            raise InputError(f"{names} have {count:,} bindings or more; the limit is {MAX_BINDINGS:,}")
        limits.reserve((120 + 8 * width) * count, "grounding")
