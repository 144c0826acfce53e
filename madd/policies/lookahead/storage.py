"""The stored form of a policy that looks ahead: JSON with its settings, its programs and its fitted values.

Compiled loops check no bounds, so every index is checked here.
"""

from typing import Any

import numpy as np

from madd.base.documents import Document, Format, decode_variable, encode_variable, list_under, numbers_under
from madd.base.variables import Variable
from madd.model.controls import Controls
from madd.policies.lookahead.aggregate import Aggregate, JointActions
from madd.policies.lookahead.choosing import Lookahead
from madd.policies.lookahead.decision_list import DecisionList
from madd.policies.lookahead.programs import Program
from madd.policies.lookahead.values import FeatureValues, FittedValues, Literal, Values
from madd.policies.storage import header
from madd.runtime.errors import InputError
from madd.runtime.results import plain

FORMAT = Format("lookahead-policy", version=1)

_PROGRAMS = ("step", "final", "legality")
_MOST = 200  # steps of a plan, and sweeps


def document(lookahead: Lookahead, horizon: int | None) -> Document:
    model, values = lookahead.model, lookahead.values
    programs = {name: getattr(model, name) for name in _PROGRAMS}
    if isinstance(values, FeatureValues):
        programs["features"] = values.program
    return FORMAT.document(
        model.variables,
        actions=model.actions,
        horizon=horizon,
        discount=lookahead.discount,
        depth=lookahead.depth,
        sweeps=lookahead.sweeps,
        scale=model.scale,
        products=values.products if isinstance(values, FittedValues) else [],
        weights=[] if values is None else values.weights.tolist(),
        rules=plain(lookahead.rules),
        joint=model.joint and _written(model.joint),
        **{
            name: {field: np.asarray(each).tolist() for field, each in program._asdict().items()}
            for name, program in programs.items()
        },
    )


def _written(joint: JointActions) -> Document:
    controls = joint.legal.controls
    return {
        "controls": list(map(encode_variable, controls.variables)),
        "defaults": controls.defaults,
        "usual": joint.usual.tolist(),
        "legal": joint.legal.to_json(),
    }


def _joint(document: Any, variables: list[Variable]) -> JointActions:
    from madd.statespace.legal import LegalActions

    if not isinstance(document, dict):
        raise InputError(f'expected null or an object under "joint", found {document!r:.40}')
    controls = [decode_variable(item, i) for i, item in enumerate(list_under(document, "controls"))]
    arities = [x.arity for x in controls]
    defaults, usual = (
        numbers_under(document, "defaults", 1, 0, 2**31, "i"),
        numbers_under(document, "usual", 1, 0, 1),
    )
    if not 0 < len(controls) == len(defaults) or (defaults >= arities).any() or len(usual) != sum(arities):
        raise InputError(
            "expected controls, a default for each, and a usual probability for each of their values"
        )
    own = Controls(tuple(controls), tuple(defaults.tolist()))
    return JointActions(
        LegalActions.from_json(document.get("legal"), variables, own), usual.astype(np.float32)
    )


def parts(document: Document, variables: list[Variable]) -> tuple[Lookahead, int | None]:
    actions, horizon = header(document)
    size = sum(x.arity for x in variables)
    joint = None if document.get("joint") is None else _joint(document["joint"], variables)
    if bool(actions) == bool(joint):
        raise InputError("expected either a list of actions or joint ones")
    model = Aggregate(
        tuple(variables),
        tuple(actions),
        _program(document, "step", size + (len(joint.usual) if joint else len(actions)), size + 2),
        _program(document, "final", size, 1),
        _program(document, "legality", size, 1 + len(actions)),
        float(numbers_under(document, "scale", 0, 1e-300, 1e300)),
        joint,
    )
    depth, sweeps = (int(numbers_under(document, key, 0, 0, _MOST, "i")) for key in ("depth", "sweeps"))
    discount = float(numbers_under(document, "discount", 0, 0, 1))
    return Lookahead(
        model, discount, depth, sweeps, _values(document, variables), _rules(document, model)
    ), horizon


def _rules(document: Document, model: Aggregate) -> DecisionList | None:
    if (given := document.get("rules")) is None:
        return None
    if not isinstance(given, dict):
        raise InputError(f'expected null or an object under "rules", found {given!r:.40}')
    actions = numbers_under(given, "actions", 1, 0, len(model.actions) - 1, "i")
    tests = numbers_under(given, "tests", 1, 0, model.firsts[-1] - 1, "i")
    starts = numbers_under(given, "starts", 1, 0, len(tests), "i")
    if len(starts) != len(actions) + 1 or (np.diff(starts) < 0).any():
        raise InputError('expected where the tests of each rule start, in order, under "rules"')
    return DecisionList(actions.astype(int), starts.astype(int), tests.astype(int))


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


def _values(document: Document, variables: list[Variable]) -> Values | None:
    if "features" in document:
        weights = numbers_under(document, "weights", 2, -1e300, 1e300).astype(float)
        size = sum(x.arity for x in variables)
        return FeatureValues(_program(document, "features", size, weights.shape[1]), weights)
    if not (products := list_under(document, "products")):
        return None

    def literal(item: Any) -> Literal:
        match item:
            case [int(column), int(low), int(high)] if 0 <= column < len(variables):
                if 0 <= low <= high < variables[column].arity:
                    return Literal(column, low, high)
        raise InputError(
            f'expected a variable and a range of its values under "products", found {item!r:.40}'
        )

    weights = numbers_under(document, "weights", 2, -1e300, 1e300).astype(float)
    if weights.shape[1] != len(products) or not all(isinstance(each, list) for each in products):
        raise InputError('expected a list of tests under "products" for each of the weights of a step')
    return FittedValues(tuple(variables), tuple(tuple(map(literal, each)) for each in products), weights)
