"""A domain and a problem, put together as a task, with the objective and the rewards that its metric asks for."""

from dataclasses import dataclass

from madd.formats.pddl.brackets import ACTION_KEYS
from madd.formats.pddl.declarations import Symbols, declare, name_at, sections
from madd.formats.pddl.initial import Start, read_start
from madd.formats.pddl.lists import List, Notes, within
from madd.formats.pddl.parser import (
    ARITHMETIC,
    REWARD,
    TOTAL_COST,
    Parser,
    calculate,
    number_at,
    probability_at,
)
from madd.formats.pddl.syntax import OBJECT, TRUE, ActionSchema, Atom, Axiom, Formula, spell
from madd.meta.numbers import Number, show
from madd.model.query import Objective, Query
from madd.runtime.errors import InputError, unknown

Linear = dict[Atom, Number]  # the weight of each quantity; the constant is the weight of ONE

ONE: Atom = ()
TIME: Atom = ("total-time",)
_DOMAIN = (":requirements", ":types", ":constants", ":predicates", ":functions", ":derived", ":action")
_PROBLEM = (":requirements", ":objects", ":init", ":length")
_PROBLEM_ONCE = (":domain", ":goal", ":goal-reward", ":metric", ":horizon", ":discount")
_ACHIEVED = ("goal-achieved", "goal-probability")


@dataclass
class Task:
    name: str
    symbols: Symbols
    schemas: list[ActionSchema]
    axioms: list[Axiom]
    start: Start
    goal: Formula | None
    goal_reward: Number
    step_reward: Number
    query: Query
    notes: Notes


def read_task(domain: List, problem: List, notes: Notes) -> Task:
    """The task of two `define` forms."""
    general, specific = sections(domain, (), _DOMAIN), sections(problem, _PROBLEM_ONCE, _PROBLEM)
    single = {keyword: found[0] for keyword, found in specific.items() if found}
    symbols = declare(general, specific, notes)
    accounts = {
        form.form(1, "a function").head
        for section in (general[":action"] if symbols.functions else ())
        for form in within(section)
        if form.head in ("increase", "decrease") and form.head not in symbols.predicates
    }
    derived = {section.form(1, "a predicate").head for section in general[":derived"]}
    parser = Parser(symbols, accounts, derived, notes)
    axioms = [_axiom(section, parser) for section in general[":derived"]]
    schemas = [_schema(section, parser) for section in general[":action"]]
    start = read_start(specific[":init"], parser)
    goal, threshold = _goal(single[":goal"], parser) if ":goal" in single else (None, None)
    prize = _goal_reward(single[":goal-reward"], parser) if ":goal-reward" in single else 0
    required = (*general[":requirements"], *specific[":requirements"])
    objective: Objective
    if ":metric" in single:
        objective, parser.worth = _metric(single[":metric"], parser, goal is not None)
    elif any(":rewards" in x or ":mdp" in x for x in required) and (prize or REWARD[0] in parser.changed):
        objective, parser.worth = "reward", {REWARD: 1}
    else:
        objective, parser.worth = "reward" if goal is None else "goal-probability", _usual(parser)
    _check_counted(parser, objective, goal is not None, prize)
    parser.types.finish(notes)
    if ":metric" not in single and (threshold is None or objective != "goal-probability"):
        notes.add(f"the problem has no :metric, so its default objective is {objective}")
    if threshold is None and parser.is_conformant:
        threshold = 1
        if goal is not None:
            notes.add("the goal gives no threshold, so the default for a conformant plan is 1")
    if ":length" in single:
        notes.add("the :length section is ignored", single[":length"])
    horizon = _horizon(single[":horizon"]) if ":horizon" in single else None
    discount = _discount(single[":discount"]) if ":discount" in single else 1
    query = Query(objective=objective, threshold=threshold, horizon=horizon, discount=discount)
    prize *= parser.worth.get(REWARD, 1)
    step_reward = 0 if TIME[0] in parser.accounts else parser.worth.get(TIME, 0)
    return Task(problem[1][1], symbols, schemas, axioms, start, goal, prize, step_reward, query, notes)


def _axiom(section: List, parser: Parser) -> Axiom:
    section.require(3, "(:derived (PREDICATE VARIABLES) FORMULA)")
    head = section.form(1, "a predicate")
    written, scope = parser.parameters(head, {}, 1)
    declared = parser.symbols.predicates[head.head]
    if len(written) != len(declared) or not all(map(parser.symbols.overlap, written.values(), declared)):
        raise head.expected(f"the arguments with which '{head.head}' is declared")
    parameters = {x: kind if own == OBJECT else own for (x, own), kind in zip(written.items(), declared)}
    body = parser.formula(section.form(2, "a formula"), scope)
    return Axiom((head.head, *parameters), parameters, body, section)


def _schema(section: List, parser: Parser) -> ActionSchema:
    name = name_at(section, 1, "an action's name")
    given: dict[str, List] = {}
    for index in range(2, len(section), 2):
        key = section.word(index, "a keyword such as :effect")
        if key.startswith(":observ"):
            raise InputError(f"observations are not supported: '{key}'", section.place(index))
        if key not in ACTION_KEYS:
            raise unknown("part of an action", key, ACTION_KEYS, section.place(index))
        if key in given:
            raise InputError(f"'{key}' is given twice", section.place(index))
        given[key] = section.form(index + 1, f"a list after {key}")
    parameters, scope = parser.parameters(given.get(":parameters", List()), {})
    precondition = parser.formula(given[":precondition"], scope) if ":precondition" in given else TRUE
    return ActionSchema(name, parameters, precondition, parser.effects(given.get(":effect", List()), scope))


def _goal(section: List, parser: Parser) -> tuple[Formula, Number | None]:
    if len(section) not in (2, 3) or (len(section) == 3 and isinstance(section[1], List)):
        raise section.expected("(:goal FORMULA) or (:goal THRESHOLD FORMULA)")
    threshold = probability_at(section, 1) if len(section) == 3 else None
    return parser.formula(section.form(len(section) - 1, "a formula"), {}), threshold


def _goal_reward(section: List, parser: Parser) -> Number:
    section.require(2, "(:goal-reward AMOUNT)")
    return parser.amount(section, 1, {})(parser.symbols.binding())


def _horizon(section: List) -> int:
    section.require(2, "(:horizon STEPS)")
    steps = number_at(section, 1)
    if steps < 0 or steps % 1:
        raise section.expected("zero or more whole steps", 1)
    return int(steps)


def _discount(section: List) -> Number:
    section.require(2, "(:discount FACTOR)")
    if not 0 <= (factor := number_at(section, 1)) <= 1:
        raise section.expected("a discount from 0 to 1", 1)
    return factor


def _check_counted(parser: Parser, objective: Objective, has_goal: bool, prize: Number) -> None:
    """Note what the objective leaves out, and refuse to count a quantity that does not start at 0."""
    worth = parser.worth if objective in ("reward", "goal-cost") else {}
    ignored = [f"({name})" for name in parser.changed if all(x[0] != name for x in worth)]
    if prize and not (has_goal and objective == "reward" and REWARD in worth):
        ignored.append("the :goal-reward")
    if ignored:
        parser.notes.add(f"the objective {objective} of this problem leaves out {' and '.join(ignored)}")
    for account, (value, written) in parser.balances.items():
        if value and account in worth:
            raise written.expected(f"0 as the first value of '{spell(account)}', which the metric counts", 2)


def _usual(parser: Parser) -> Linear:
    """The rewards of a model whose metric names none."""
    return {TOTAL_COST: -1} if TOTAL_COST[0] in parser.symbols.functions else {REWARD: 1}


def _metric(section: List, parser: Parser, has_goal: bool) -> tuple[Objective, Linear]:
    """The objective, and the reward for a unit of each quantity."""
    section.require(3, "(:metric maximize QUANTITY) or (:metric minimize QUANTITY)")
    if section.word(1, "maximize or minimize") not in ("maximize", "minimize"):
        raise section.expected("maximize or minimize", 1)
    sign, quantity = 1 if section[1] == "maximize" else -1, section.form(2, "a quantity")
    if not has_goal and quantity.head in (*_ACHIEVED, *TIME):
        raise InputError(f"the metric '{quantity.head}' needs a goal, but there is none", section.place())
    if quantity.head in _ACHIEVED and len(quantity) == 1 and sign > 0:
        return "goal-probability", _usual(parser)
    worth = {account: sign * weight for account, weight in _linear(section, 2, parser).items()}
    if constant := worth.pop(ONE, 0):
        reason = f"a metric with a constant part is not supported; this one's is {show(sign * constant)}"
        raise InputError(reason, section.place(2))
    if not has_goal or (sign > 0 and REWARD in worth):
        if sign < 0:
            parser.notes.add("the problem has no goal, so its reward is minus the quantity to minimise")
        return "reward", worth
    # Outside PPDDL's maximal reward, a goal is a demand: a policy may not give it up to do better.
    if worth == {TIME: -1}:
        return "goal-steps", _usual(parser)
    if sign > 0:
        parser.notes.add("the goal must be reached, and the cost is minus the quantity to maximise")
    return "goal-cost", worth


def _linear(parent: List, index: int, parser: Parser) -> Linear:
    """A metric's expression, multiplied out."""
    form = parent.form(index, "a quantity")
    if form == list(TIME) and form.head not in parser.accounts:
        return {TIME: 1}
    if form.head in _ACHIEVED:
        raise form.expected("(goal-achieved) only as the whole of a metric to maximize")
    if form.head in parser.accounts:
        return {parser.account(form, {}): 1}
    if form.head not in ARITHMETIC:
        return {ONE: parser.amount(parent, index, {})(parser.symbols.binding())}
    form.form(1, "a quantity")
    operands = [_linear(form, i, parser) for i in range(1, len(form))]
    quantities = dict.fromkeys(quantity for operand in operands for quantity in operand)
    if form.head in ("+", "-"):
        return {x: calculate(form, [operand.get(x, 0) for operand in operands]) for x in quantities}
    varying = [i for i, operand in enumerate(operands) if operand.keys() != {ONE}] or [0]
    if len(varying) > 1 or (form.head == "/" and varying != [0]):
        raise form.unsupported("metrics that are not linear")
    weights = operands.pop(varying[0])
    return {x: calculate(form, [w, *(each[ONE] for each in operands)]) for x, w in weights.items()}
