"""The stored form of a policy that looks ahead: JSON with its settings, its programs and its fitted values.

Compiled loops check no bounds, so every index is checked here.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from madd.base.documents import Document, Format, decode_variable, encode_variable, list_under, numbers_under
from madd.base.variables import Variable
from madd.model.controls import Controls
from madd.policies.lookahead.aggregate import Aggregate
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.programs import Program
from madd.policies.lookahead.values import (
    DecisionList,
    FeatureValues,
    FittedValues,
    Literal,
    Product,
    products_program,
)
from madd.policies.storage import header
from madd.runtime.errors import InputError
from madd.runtime.results import plain

FORMAT = Format("lookahead-policy", version=1)

_DEEPEST = 200  # steps of a plan


def document(lookahead: Lookahead, horizon: int | None) -> Document:
    model, values = lookahead.model, lookahead.values
    fields: Document = {
        key: getattr(model, key) for key in ("actions", "step", "final", "legality", "scale", "usual")
    }
    fields |= {
        "horizon": horizon,
        "discount": lookahead.discount,
        "depth": lookahead.depth,
    }
    if values:
        fields["weights"] = values.weights
    if isinstance(values, FittedValues):
        fields["products"] = [list(map(list, product)) for product in values.products]
    elif values:
        fields["features"] = values.program
    if rules := lookahead.rules:
        fields |= {"rules": [list(map(list, product)) for product in rules.products], "ruled": rules.actions}
    if legal := model.legal:
        controls = list(map(encode_variable, legal.controls.variables))
        fields |= {"controls": controls, "defaults": legal.controls.defaults, "legal": legal}
    return FORMAT.document(model.variables, **plain(fields))


def parts(document: Document, variables: list[Variable]) -> tuple[Lookahead, int | None]:
    actions, horizon = header(document)
    size, legal = (
        sum(x.arity for x in variables),
        _legal(document, variables) if "legal" in document else None,
    )
    if bool(actions) == bool(legal):
        raise InputError("expected either a list of actions or joint ones")
    choices = sum(x.arity for x in legal.controls.variables) if legal else len(actions)
    model = Aggregate(
        tuple(variables),
        tuple(actions),
        _program(document, "step", size + choices, size + 2),
        _program(document, "final", size, 1),
        _program(document, "legality", size, 1 + len(actions)),
        float(numbers_under(document, "scale", 0, 1e-300, 1e300)),
        numbers_under(document, "usual", 1, 0, 1).astype(np.float32),
        legal,
    )
    if len(model.usual) != choices:
        raise InputError(f'expected {choices} probabilities under "usual"')
    depth = int(numbers_under(document, "depth", 0, 0, _DEEPEST, "i"))
    discount = float(numbers_under(document, "discount", 0, 0, 1))
    values = _values(document, variables) if "weights" in document else None
    return Lookahead(model, discount, depth, values, _rules(document, model)), horizon


def _legal(document: Document, variables: list[Variable]) -> Any:
    from madd.statespace.legal import LegalActions

    controls = [decode_variable(item, i) for i, item in enumerate(list_under(document, "controls"))]
    defaults = numbers_under(document, "defaults", 1, 0, 2**31, "i")
    if not 0 < len(controls) == len(defaults) or (defaults >= [x.arity for x in controls]).any():
        raise InputError("expected controls, and a default for each")
    return LegalActions.from_json(
        document["legal"], variables, Controls(tuple(controls), tuple(defaults.tolist()))
    )


def _rules(document: Document, model: Aggregate) -> DecisionList | None:
    if "rules" not in document:
        return None
    actions = numbers_under(document, "ruled", 1, 0, len(model.actions) - 1, "i")
    return DecisionList(model.variables, _products(document, "rules", model.variables, len(actions)), actions)


def _program(document: Document, key: str, inputs: int, outputs: int) -> Program:
    given = document.get(key)
    if not isinstance(given, dict) or given.get("inputs") != inputs:
        raise InputError(f'expected a program with {inputs} inputs under "{key}"')
    constants = numbers_under(given, "constants", 1, -3e38, 3e38)
    program = Program.of(
        inputs, constants, *(numbers_under(given, x, 1, 0, 2**31, "i") for x in Program._fields[2:])
    )
    sizes = np.diff(program.starts.astype(int))
    if not (
        program.starts[:1].tolist() == [0]
        and len(sizes) == len(program.clamped)
        and (sizes > 0).all()
        and sizes.sum() == len(program.left) == len(program.right)
        and (
            np.maximum(program.left, program.right)
            < np.repeat(np.arange(-len(sizes), 0) + program.cells, sizes)
        ).all()
        and len(program.outputs) == outputs
        and (program.outputs < program.cells).all()
    ):
        raise InputError(
            f'expected a program whose sums read earlier cells, with {outputs} outputs, under "{key}"'
        )
    return program


def _values(document: Document, variables: list[Variable]) -> FeatureValues:
    weights = numbers_under(document, "weights", 2, -1e300, 1e300).astype(float)
    if "features" in document:
        size = sum(x.arity for x in variables)
        return FeatureValues(_program(document, "features", size, weights.shape[1]), weights)
    products = _products(document, "products", variables, weights.shape[1])
    return FittedValues(products_program(variables, products), weights, tuple(variables), products)


def _products(document: Document, key: str, variables: Sequence[Variable], count: int) -> tuple[Product, ...]:
    def literal(item: Any) -> Literal:
        match item:
            case [int(column), int(low), int(high)] if 0 <= column < len(variables):
                if 0 <= low <= high < variables[column].arity:
                    return Literal(column, low, high)
        raise InputError(f'expected a variable and a range of its values under "{key}", found {item!r:.40}')

    given = list_under(document, key)
    if not 0 < count == len(given) or not all(isinstance(each, list) for each in given):
        raise InputError(f'expected a list of tests under "{key}" for each of its {count} weights or actions')
    return tuple(tuple(map(literal, each)) for each in given)
