"""The first state's distribution, which a file gives as a product."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from madd.base.variables import Variable
from madd.formats.spudd.leaves import error_of, value_of
from madd.formats.spudd.scanner import Scanner
from madd.meta.diagram import Diagram, reduce
from madd.meta.numbers import Number, decimal
from madd.model.dbn import DBN
from madd.model.distribution import FLOAT_SLACK, NOISE, Rescalings
from madd.runtime.errors import placed

# Named trees that begin so are the factors, in a file for a reader that knows no `init`.
TREES = "madd_start_"


@dataclass(frozen=True, eq=False)
class InitialFactor:
    """A tree whose leaves may be Rounded. It tests more variables than its diagram, if it is uniform in some."""

    offset: int
    diagram: Diagram
    tested: set[Variable]


def initial(
    scanner: Scanner,
    variables: Sequence[Variable],
    factors: Sequence[InitialFactor],
    rescalings: Rescalings | None,
) -> DBN:
    """The product, which must sum to 1 but for rounding, unless there is no record of `rescalings`."""
    weights = {factor: factor.diagram.map(value_of) for factor in factors}
    with placed(lambda: scanner.place(factors[0].offset)):
        network, total = DBN.from_weights(variables, weights.values())
    if rescalings is None or abs(total - 1) <= NOISE:
        return network

    def note(factor: InitialFactor, total: Number) -> None:
        rescalings.add(total, lambda: f"at line {scanner.place(factor.offset).line}")

    sums, rest = _sums(factors), []
    for factor in factors:
        if factor in sums and not _misses(sums[factor]):
            weights[factor] /= sums[factor].map(value_of)
            for each in sums[factor].values:
                note(factor, value_of(each))
        else:
            rest.append(factor)
    network, total = DBN.from_weights(variables, weights.values())

    # The rest is one distribution together. Its digits are its own only if one tree has them all.
    slack, culprit = FLOAT_SLACK, next(chain((each for each in rest if each in sums), rest, factors))
    if sum(bool(factor.tested) for factor in rest) <= 1:
        joint = reduce("*", (factor.diagram for factor in rest), 1)
        whole = joint.sum_out(*joint.variables).values[0]
        slack += error_of(whole) * total / value_of(whole)
    if abs(total - 1) <= slack:
        note(culprit, total)
        return network
    tested = set[Variable]().union(*(factor.tested for factor in factors))
    cause = next((f"; they say nothing of {x}" for x in variables if x not in tested), "")
    if culprit in sums and not cause:
        total = next(iter(_misses(sums[culprit])), total)
    raise scanner.error(
        f"expected initial probabilities that sum to 1, found a sum of {decimal(total)}{cause}",
        culprit.offset,
    )


def _misses(sums: Diagram) -> list[Number]:
    return [value_of(x) for x in sums.values if abs(value_of(x) - 1) > FLOAT_SLACK + error_of(x)]


def _sums(factors: Sequence[InitialFactor]) -> dict[InitialFactor, Diagram]:
    """Each factor's sums over the variables whose distribution it gives, found from children to parents."""
    testers: dict[Variable, set[InitialFactor]] = defaultdict(set)
    for factor in factors:
        for x in factor.tested:
            testers[x].add(factor)
    sums, waiting = dict[InitialFactor, Diagram](), list(factors)
    while waiting:
        factor = waiting.pop()
        if own := [x for x in factor.tested if testers[x] == {factor}]:
            sums[factor] = factor.diagram.sum_out(*own)
            if not _misses(sums[factor]):
                for x in factor.tested:
                    testers[x].remove(factor)
                    waiting += testers[x] if len(testers[x]) == 1 else ()
    return sums
