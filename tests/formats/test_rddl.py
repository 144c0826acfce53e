"""The meaning of RDDL's constructs, and the form of the model that they give."""

import math
import operator
from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import cpp
from madd import solve
from madd.formats.load import load
from madd.runtime.errors import InputError
from tests import flat
from tests.formats.rddl_support import FIRST_INSTANCES, chance, first_step, reading

GO = "go(thing) : {action-fluent, bool, default = false};"
COUNTER = "n : {state-fluent, int, default = 0};"
ON = "on(thing) : {state-fluent, bool, default = false};"
WEIGHT = "W(thing) : {non-fluent, real, default = 0};"
WEIGHTS = "non-fluents { W(a) = 0.1; W(c) = 2; };"
KEEP = "p' = p; q' = q;"


@pytest.fixture
def read(tmp_path):
    return reading(tmp_path)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0.1 + 0.2 - 3e-1", 0),
        ("1 - 2 - 3 * 4 / 8", Fraction(-5, 2)),
        ("sum_{?t : thing} W(?t)", Fraction(21, 10)),
        ("prod_{?t : thing} [1 + W(?t)]", Fraction(33, 10)),
        ("avg_{?t : thing} W(?t)", Fraction(7, 10)),
        ("[max_{?t : thing} W(?t)] - [min_{?t : thing} W(?t)]", 2),
        ("W(argmax_{?t : thing} W(?t))", 2),
        ("W($a) + W(@c) + W(b)", Fraction(21, 10)),
        ("sum_{?s : thing, ?t : thing} [?s < ?t]", 3),
        ("sum_{?t : thing} [W(?t) * sum_{?t : thing} W(?t)]", Fraction(441, 100)),
        ("sum_{?c : colour} switch (?c) { case @red : 1, default : 10 }", 21),
        ("(true => false) + 2 * (false <=> false) + 4 * ~false", 6),
        ("div[-7, 2] + mod[-7, 2] + floor[-0.5] + ceil[0.5] + round[2.5] + sgn[-3] + abs[-2]", 0),
        ("pow[0.1, 2] + sqrt[4] + log[8, 2]", pytest.approx(5.01)),
        ("pow[3, -2] + sqrt[1 / 9] + exp[0] / 3 + ln[1]", Fraction(7, 9)),
        ("exp[1]", pytest.approx(math.e)),
        ("if (Bernoulli(0.25)) then 8 else Binomial(4, 0.5)", Fraction(7, 2)),
        ("Discrete(colour, @red : otherwise, @blue : 0.3) == @red", Fraction(7, 10)),
        ("Discrete(colour, @blue : 0.3, @red : otherwise) == @red", Fraction(7, 10)),
        ("Discrete(colour, @blue : Bernoulli(0.3), @red : otherwise) == @red", Fraction(7, 10)),
        ("1 / (1 + exp[1000 - p]) + 2 / (1 + exp[-1000])", 2),
        ("max[1, min[5, max[2, 3]]] + min[min[4, 7], min[9, 6]] + max[8]", 15),
        ("1 - (2 + (3 - (4 + 5)))", 5),
        ("Discrete(colour, @red : 0.333, @green : 0.333, @blue : 0.333) == @red", Fraction(1, 3)),
        ("W(UnnormDiscrete_{?t : thing} [1])", Fraction(7, 10)),
        ("switch (Discrete_{?c : colour} [1 / 3]) { case @red : 3, case @green : 6, default : 0 }", 3),
        ("sum_{?t : thing} [if (W(?t) > 0) then 1 / W(?t) else 0]", Fraction(21, 2)),
        ("if (p) then 1 / p else 5", 5),
    ],
)
def test_an_expression_has_its_value(read, expression, value):
    assert first_step(read(fluents=WEIGHT, reward=expression, settings=WEIGHTS))[0] == value


def test_rounded_results_stay_floats(read):
    chance = "1 / (1.5 + exp[1 + p])"
    cpfs = f"p' = Bernoulli(0.3 * {chance}) | Bernoulli(0.1); q' = q;"
    mdp = read(cpfs=cpfs, reward="0.1 * ln[3] + Bernoulli(0.3) * sqrt[2]")
    table = mdp.action("noop").transition.effects[mdp.variable("p")]
    assert {type(p) for row in table.values for p in row.probabilities} == {float}
    assert first_step(mdp)[0] == pytest.approx(0.1 * math.log(3) + 0.3 * math.sqrt(2))


def _operations(inner):
    symbols = {"+": operator.add, "-": operator.sub, "*": operator.mul, "<": operator.lt, "==": operator.eq}

    def binary(symbol, a, b):
        def chances(world):
            return [(symbols[symbol](x, y), p * q) for x, p in a[1](world) for y, q in b[1](world)]

        return f"({a[0]} {symbol} {b[0]})", chances

    def conditional(test, a, b):
        def chances(world):
            return [(y, p * q) for x, p in test[1](world) for y, q in (a if x > 0 else b)[1](world)]

        return f"(if ({test[0]} > 0) then {a[0]} else {b[0]})", chances

    return st.builds(binary, st.sampled_from(list(symbols)), inner, inner) | st.builds(
        conditional, *[inner] * 3
    )


COIN = [(1, Fraction(1, 4)), (0, Fraction(3, 4))]
EXPRESSIONS = st.recursive(
    st.sampled_from(
        [(name, lambda world, name=name: [(int(world[name]), 1)]) for name in ("p", "q", "go", "coin")]
        + [(str(n), lambda _, n=n: [(n, 1)]) for n in (0, 1, 2)]
        + [("Bernoulli(0.25)", lambda _: COIN)]
        + [(f"({'p + q + ' * 5}go)", lambda world: [(5 * world["p"] + 5 * world["q"] + world["go"], 1)])]
    ),
    _operations,
    max_leaves=8,
)


@given(EXPRESSIONS, EXPRESSIONS, EXPRESSIONS)
def test_random_expressions_match_enumeration(tmp_path, for_p, for_q, reward):
    mdp = reading(tmp_path)(
        fluents="go : {action-fluent, bool, default = false}; coin : {interm-fluent, bool};",
        cpfs=f"coin = Bernoulli(0.25); p' = {for_p[0]} > 0; q' = {for_q[0]} > 0;",
        reward=reward[0],
    )
    for p, q, go in product((False, True), repeat=3):
        mean, outcomes = 0, {}
        for coin, weight in COIN:
            world = {"p": p, "q": q, "go": go, "coin": coin}
            mean += weight * sum(x * share for x, share in reward[1](world))
            for (x, a), (y, b) in product(for_p[1](world), for_q[1](world)):
                outcomes[x > 0, y > 0] = outcomes.get((x > 0, y > 0), 0) + weight * a * b
        assert first_step(mdp, "go" if go else "noop", p=p, q=q) == (mean, outcomes)


def test_a_next_value_is_one_draw_for_all_who_read_it(read):
    mdp = read(cpfs="q' = ~p'; p' = Bernoulli(0.3);", reward="10 * p' * p' + p' * q'")
    assert first_step(mdp) == (3, {(True, False): Fraction(3, 10), (False, True): Fraction(7, 10)})


def test_an_aggregate_draws_afresh_at_each_use(read):
    some = "exists_{?t : thing} switch (Discrete_{?c : colour} [1 / 3]) { case @red : true, default : false }"
    mdp = read(fluents=ON, cpfs=f"{KEEP} on'(?s) = {some};")
    assert chance(mdp, **{"on(a)": False, "on(b)": False}) == Fraction(8, 27) ** 2


def test_a_fluent_can_be_the_argument_of_another(read):
    mdp = read(
        fluents=f"{WEIGHT} at : {{state-fluent, thing}}; NEXT(thing) : {{non-fluent, thing}};",
        cpfs=f"{KEEP} at' = NEXT(at);",
        reward="W(at')",
        settings="non-fluents { W(c) = 2; NEXT(a) = b; NEXT(b) = c; NEXT(c) = a; }; init-state { at = b; };",
    )
    assert first_step(mdp) == (2, {(False, False, "c"): 1})


def test_an_integer_without_stated_bounds_takes_the_values_that_it_reaches(read):
    mdp = read(
        fluents="n : {state-fluent, int, default = 1}; up : {action-fluent, bool, default = false};",
        cpfs=f"{KEEP} n' = n + 2 * up;",
        sections="action-preconditions { up => n < 6; };",
    )
    assert mdp.variable("n").values == (1, 3, 5, 7)


def test_termination_ends_an_episode(read):
    mdp = read(cpfs="p' = true; q' = p;", reward="1", sections="termination { q; };")
    assert flat.initial_value(mdp, flat.optimal_reward(mdp)) == 2


@pytest.mark.parametrize(
    ("most", "constraint", "names"),
    [
        (0, "true", "noop"),
        (1, "true", "noop go(a) go(b) go(c)"),
        (2, "go(a) => go(b)", "noop go(b) go(c) go(a)+go(b) go(b)+go(c)"),
        ("pos-inf", "[sum_{?t : thing} go(?t)] == 2", "go(a)+go(b) go(a)+go(c) go(b)+go(c)"),
        ("pos-inf", "forall_{?t : thing} [go(?t) => W(?t) > 0]", "noop go(a) go(c) go(a)+go(c)"),
        (3, "(go(a) => p) ^ (go(b) => ~p) ^ ~go(c)", "noop go(a) go(b)"),
    ],
)
def test_joint_actions_are_those_that_constraints_allow(read, most, constraint, names):
    mdp = read(
        fluents=GO + WEIGHT,
        sections=f"state-action-constraints {{ {constraint}; }};",
        settings=f"{WEIGHTS} max-nondef-actions = {most};",
    )
    assert [action.name for action in mdp.actions] == names.split()


def test_an_action_fluent_may_be_called_noop(read):
    mdp = read(fluents="noop : {action-fluent, bool, default = false};")
    assert [action.name for action in mdp.actions] == ["noop", "noop=true"]


def test_actions_share_the_tables_that_they_do_not_influence():
    mdp = load("ippc2011:SysAdmin:1")
    idle, reboot = mdp.actions[0].transition.effects, mdp.action("reboot(c1)").transition.effects
    assert [x for x in mdp.variables if idle[x] is not reboot[x]] == ["running(c1)"]
    assert [len(term.variables) for term in mdp.reward] == [1] * 10
    assert mdp.action("noop").reward == ()


def test_variables_that_keep_their_value_have_no_table():
    mdp = load("ippc2014:TriangleTireworld:10")
    assert len(mdp.actions) == 4424
    assert max(len(action.transition.effects) for action in mdp.actions) == 4


def test_a_sum_under_a_condition_stays_in_small_terms(read):
    things = ", ".join(f"t{i}" for i in range(40))
    mdp = read(
        fluents=ON,
        cpfs=f"{KEEP} on'(?t) = on(?t);",
        reward="if (p) then q * [sum_{?t : thing} on(?t)] / 2 else 7",
        settings=f"objects {{ thing : {{ {things} }}; }};",
    )
    assert max(len(term.variables) for term in mdp.reward) == 3
    assert first_step(mdp, **dict.fromkeys(mdp.variables, True))[0] == Fraction(43, 2)
    assert first_step(mdp)[0] == 7


def test_long_chains_and_wide_aggregates_need_no_deep_stack(read):
    things = ", ".join(f"t{i}" for i in range(1500))
    chain = "".join(f"if (on(t{i})) then {i} else " for i in range(1500))
    mdp = read(
        fluents=ON,
        cpfs="p' = exists_{?t : thing} on(?t); q' = q; on'(?t) = on(?t);",
        reward=f"{' + '.join(['1'] * 2000)} + {chain} 0",
        settings=f"objects {{ thing : {{ {things} }}; }}; init-state {{ on(t1400); }};",
    )
    assert first_step(mdp)[0] == 3400
    assert chance(mdp, p=True) == 1


def test_an_impossible_probability_in_unreachable_states_is_no_error(read):
    mdp = read(cpfs="p' = Bernoulli(0.7 * p + 0.7 * q); q' = ~p';", settings="init-state { p; };")
    assert chance(mdp, p=True) == Fraction(7, 10)
    assert (mdp.notes, mdp.actions[0].precondition) == ((), ())


def test_a_gap_that_may_be_reachable_is_refused_unless_an_invariant_excludes_it(read, monkeypatch):
    monkeypatch.setattr("madd.formats.rddl.faults.MAX_CHOICES", 0)
    with pytest.raises(InputError, match=r"model.rddl:6:12.*too hard to show unreachable"):
        read(reward="1 / (p - 1)")
    assert solve(read(reward="1 / (p - 1)", sections="state-invariants { ~p; };")).value == -3


@pytest.mark.parametrize(
    ("step", "bounds"),
    [(5, "n >= 0; n <= 12;"), (5, "n <= 12;"), (-5, "n >= -12;"), (-5, "n >= -12; n + p <= 0;")],
)
def test_an_episode_ends_where_an_integer_leaves_its_bounds(read, step, bounds):
    cpfs, sections = f"{KEEP} n' = n + {step};", f"state-invariants {{ {bounds} }};"
    mdp = read(fluents=COUNTER, cpfs=cpfs, reward="n'", sections=sections, horizon=2)
    assert [solve(mdp, horizon=steps).value for steps in (2, 3, 9)] == [3 * step, 6 * step, 6 * step]
    assert "this invariant is broken" in mdp.notes[0]


def test_no_plan_counts_on_from_the_value_that_stands_for_all_beyond_the_bounds(read):
    cpfs = f"{KEEP} n' = if (go(a)) then n + 5 else n - 2;"
    model = cpp.load(read(fluents=COUNTER + GO, cpfs=cpfs, sections="state-invariants { n >= 0; n <= 2; };"))
    for plan in ("go(a) noop", "noop go(a)"):
        assert [step.mass for step in model.trace(plan)] == [1, 1, 0]
    assert cpp.plan(model, "n is 1").status == "none"


@pytest.mark.parametrize(
    "ending", [{"horizon": 3}, {"sections": "termination { n >= 3; };", "horizon": 1000}]
)
def test_a_plan_that_outlasts_the_episode_does_not_count_round_to_zero(read, ending):
    model = cpp.load(read(fluents=COUNTER, cpfs=f"{KEEP} n' = n + 1;", **ending))
    assert model.probability("noop noop noop", "n is 3") == 1
    assert not any(model.probability("noop " * steps, "n is 0") for steps in range(1, 20))


def test_a_counter_serves_the_horizon_and_no_longer_one(read):
    mdp = read(fluents=COUNTER, cpfs="p' = p; q' = q; n' = n + Bernoulli(0.5);", reward="n'")
    assert (solve(mdp).value, solve(mdp, horizon=2).value) == (3, 1.5)
    for longer in (4, math.inf):
        with pytest.raises(InputError, match=r"found 4.*horizon of up to 3"):
            solve(mdp, horizon=longer, discount=0.5)


@pytest.mark.parametrize(
    "cpfs", ["p' = p; q' = q; n' = min[n + 1, 20];", "p' = n' >= 20; q' = q; n' = n + ~p;"]
)
def test_an_integer_that_stops_growing_serves_every_horizon(read, cpfs):
    mdp = read(fluents=COUNTER, cpfs=cpfs, reward="n", horizon=30)
    assert solve(mdp, horizon=100).value == sum(range(20)) + 80 * 20


def test_an_integer_that_stops_after_the_horizon_serves_every_horizon(read):
    mdp = read(fluents=COUNTER, cpfs="p' = p; q' = q; n' = min[n + 1, 20];", reward="n")
    assert solve(mdp, horizon=100).value == sum(range(20)) + 80 * 20


def test_an_episode_ends_where_it_breaks_an_invariant(read):
    mdp = read(cpfs="p' = true; q' = p;", reward="1", sections="state-invariants { ~(p ^ q); };")
    assert solve(mdp).value == 2
    assert "model.rddl:7:20: this invariant is broken" in mdp.notes[0]


def test_an_invariant_is_enforced_beyond_the_reach_of_the_search(read, monkeypatch):
    monkeypatch.setattr("madd.formats.rddl.faults.MAX_INVARIANT_CHOICES", 0)
    mdp = read(cpfs="p' = true; q' = p;", reward="1", sections="state-invariants { ~(p ^ q); };")
    assert solve(mdp).value == 2


def _row(count, start):
    """Settings for so many more things, each NEXT to the one that is `start` places on."""
    things = ", ".join(f"t{i}" for i in range(count))
    pairs = "".join(f"NEXT(t{i}, t{i + start});" for i in range(count - start))
    return f"objects {{ thing : {{ {things} }}; }}; non-fluents {{ {pairs} }};"


NEXT = "NEXT(thing, thing) : {non-fluent, bool, default = false};"


def test_an_invariant_on_very_many_atoms_is_enforced(read):
    mdp = read(
        fluents=ON + NEXT,
        cpfs=f"{KEEP} on'(?t) = on(?t) | exists_{{?s : thing}} [NEXT(?s, ?t) ^ on(?s)];",
        reward="1",
        sections="state-invariants { [sum_{?t : thing} on(?t)] <= 2; };",
        settings=_row(120, 1) + "init-state { on(t0); };",
        horizon=5,
    )
    assert solve(mdp).value == 2


@pytest.mark.parametrize("broken", [0, 7, 15])
def test_invariants_that_fit_into_no_one_diagram_are_all_enforced(read, monkeypatch, broken):
    monkeypatch.setattr("madd.formats.rddl.faults.MAX_INVARIANT_CHOICES", 0)
    mdp = read(
        fluents=ON + NEXT,
        cpfs=f"p' = true; q' = q; on'(?t) = p ^ (?t == t{broken} | ?t == t{broken + 16});",
        reward="1",
        sections="state-invariants { forall_{?s : thing, ?t : thing} [NEXT(?s, ?t) => ~(on(?s) ^ on(?t))]; };",
        settings=_row(32, 16),
        horizon=5,
    )
    assert mdp.actions[0].precondition
    assert solve(mdp).value == 2


def test_an_invariant_past_the_limit_of_work_is_refused_with_its_place(read, monkeypatch):
    monkeypatch.setattr("madd.model.expressions.drafts.MAX_WORK", 5000)
    with pytest.raises(InputError, match=r"model.rddl:7:20.*too many fluents"):
        read(
            fluents=ON + NEXT,
            cpfs=f"{KEEP} on'(?t) = true;",
            sections="state-invariants { ~exists_{?s : thing, ?t : thing} [NEXT(?s, ?t) ^ on(?s) ^ on(?t)]; };",
            settings=_row(120, 60),
        ).action("noop")


def test_a_number_that_is_given_without_a_value_is_one(read):
    assert first_step(read(fluents=WEIGHT, reward="W(a)", settings="non-fluents { W(a); };"))[0] == 1


def test_a_table_past_the_limit_of_work_is_refused_with_its_place(read, monkeypatch):
    monkeypatch.setattr("madd.model.expressions.drafts.MAX_WORK", 5000)
    things = ", ".join(f"t{i}" for i in range(12))
    weights = "".join(f"W(t{i}) = {2**i};" for i in range(12))
    with pytest.raises(InputError, match=r"model.rddl:5:8.*too many fluents"):
        read(
            fluents=f"{ON} {WEIGHT}",
            cpfs="p' = Bernoulli([sum_{?t : thing} W(?t) * on(?t)] / 5000); q' = q; on'(?t) = on(?t);",
            settings=f"objects {{ thing : {{ {things} }}; }}; non-fluents {{ {weights} }};",
        ).action("noop")


@pytest.mark.parametrize(
    ("parameters", "total"),
    [({"W": "1/2"}, 1.5), ({"W(b)": 1}, 3.1), ({"W( b )": "-1", "W": 3}, 5), ({"ON": "false"}, 0)],
)
def test_non_fluents_can_be_set(read, parameters, total):
    mdp = read(
        fluents=WEIGHT + "ON : {non-fluent, bool, default = true};",
        reward="sum_{?t : thing} ON * W(?t)",
        settings=WEIGHTS,
        options={"parameters": parameters},
    )
    assert first_step(mdp)[0] == Fraction(str(total))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("ippc2011:SysAdmin:1", "REBOOT-PROB"),
        ("ippc2011:GameOfLife:1", "NOISE-PROB"),
        ("ippc2011:GameOfLife:1", "NOISE-PROB(x1,y2)"),
        ("ippc2014:Tamarisk:1", "DOWNSTREAM-SPREAD-RATE"),
        ("ippc2014:Wildfire:1", "COST_PUTOUT"),
        ("ippc2018:EarthObservation:1", "HIGH_TO_LOW_VIS"),
    ],
)
def test_binding_an_open_parameter_is_setting_it(model, name):
    bound, direct = load(model, leave_open=[name]).bind({name: 0.35}), load(model, parameters={name: 0.35})
    assert (bound.actions, bound.reward) == (direct.actions, direct.reward)
    assert direct.actions != load(model).actions


def test_open_parameters_keep_their_present_values(read):
    mdp = read(fluents=WEIGHT, settings=WEIGHTS, options={"leave_open": ["W(c)", "W"]})
    assert mdp.parameters == {"W(c)": 2, "W(a)": Fraction(1, 10), "W(b)": 0}


def test_adjustable_non_fluents_are_the_real_ones_that_decide_no_test(read):
    reals = "".join(f"{name} : {{non-fluent, real, default = 0.5}};" for name in ("CHANCE", "EDGE", "STEP"))
    model = {
        "fluents": f"{WEIGHT} {reals} x : {{interm-fluent, real}};",
        "cpfs": "x = EDGE + p; p' = x > 1; q' = Bernoulli(CHANCE) == p;",
        "reward": "W(b) + floor[STEP]",
        "settings": WEIGHTS,
    }
    assert read(**model).adjustable == ("W(a)", "W(c)", "W(b)", "CHANCE")


# PushYourLuck multiplies any subset of twenty parameters, which takes 2^20 expressions.
@pytest.mark.parametrize("name", [name for name in FIRST_INSTANCES if "PushYourLuck" not in name])
def test_all_adjustable_non_fluents_can_be_left_open_at_once(name):
    mdp = load(name)
    bound = load(name, leave_open=mdp.adjustable).bind()
    for mine, theirs in zip(mdp.actions, bound.actions, strict=True):
        state = mdp.initial_state
        earned = [sum(term(state) for term in m.reward + a.reward) for m, a in ((mdp, mine), (bound, theirs))]
        assert earned[0] == earned[1]


@pytest.mark.parametrize("name", [name for name in FIRST_INSTANCES if "2018" not in name])
def test_all_instances_of_2011_and_2014_give_small_diagrams(name):
    for number in range(1, 11):
        mdp = load(f"{name.removesuffix('1')}{number}")
        assert max(diagram.size for diagram in mdp.diagrams()) < 200
        assert mdp.notes == ()
