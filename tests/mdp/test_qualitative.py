"""The probabilities 0 and 1 on BDDs, against value iteration on the choices that the definition gives."""

import json
import pickle
import random

import pytest
from typer.testing import CliRunner

import madd
from madd.cli.app import app
from madd.model.problem import Problem
from tests.statespace import definition

NAMES = "xyz"


def load(folder, text):
    (folder / "model.prism").write_text(text)
    return madd.load(folder / "model.prism")


def random_system(seed):
    """Three modules with lone and synchronised commands, over ranges that are no powers of two."""
    pick = random.Random(seed).choice

    def test():
        a, b = pick(NAMES), pick(NAMES)
        return pick(
            [f"{a}={pick([-1, 0, 1])}", f"{a}<{b}", f"{a}+{b}>=0", f"{a}!={b}", f"mod({a}+3,2)=0", "true"]
        )

    def update(x):
        terms = [
            "-1",
            "0",
            "1",
            pick(NAMES),
            f"min({x}+1,1)",
            f"-{x}",
            f"({test()} ? 0 : {x})",
            f"floor({x}/2)",
        ]
        return f"({x}'={pick(terms)})"

    def command(x):
        chance = pick(["0.5", "0.25", f"({x}+1)/2"])
        return f"[{pick(['', '', 'a', 'b'])}] {test()} | {test()} -> {chance}:{update(x)} + 1-{chance}:{update(x)};"

    modules = (f"module m{x} {x}:[-1..1]; {' '.join(command(x) for _ in range(3))} endmodule" for x in NAMES)
    start = pick(["x=0 & y=0 & z=0", "x=-1 & y=1 & z=0"])
    text = "\n".join(["dtmc" if seed % 5 == 0 else "mdp", *modules, f"init {start} endinit"])
    return text, f"[ {pick(['true', 'y<1|x<1', 'x+y>-2'])} U z={pick([-1, 1])} | x+y=2 ]"


def chances(system, best, policy=None):
    """Each reachable state's probability, which is exactly 0 or within 1e-9 of the truth."""
    first = next(s for s in _assignments() if system.value(system.initial, s))
    states, choices = [first], {}
    for state in states:
        goes_on = not any(system.value(term, state) for term in (system.goal, system.terminal))
        choices[state] = definition.choices(system, state) if goes_on else {}
        if policy and goes_on:
            taken = policy.actions.index(policy(state))
            choices[state] = {taken: choices[state][taken]}
        states += {each.state for own in choices[state].values() for each in own} - set(states)
    values = {state: float(system.value(system.goal, state)) for state in states}
    for _ in range(10_000):
        before = dict(values)
        for state, own in choices.items():
            sums = (sum(float(x.probability) * values[x.state] for x in each) for each in own.values())
            values[state] = best(sums, default=values[state])
        if max(abs(values[state] - before[state]) for state in states) < 1e-13:
            break
    return first, values


def _assignments():
    return ((x, y, z) for x in (-1, 0, 1) for y in (-1, 0, 1) for z in (-1, 0, 1))


@pytest.mark.parametrize("best", [min, max])
@pytest.mark.parametrize("seed", range(20))
def test_random_systems(seed, best, tmp_path):
    text, path = random_system(seed)
    mdp, wanted = load(tmp_path, text), f"P{best.__name__}=? {path}"
    system = Problem.of(mdp, madd.Query(property=wanted)).mdp.commands
    first, truth = chances(system, best)
    if 0 < truth[first] < 1 - 1e-9:
        with pytest.raises(madd.LimitReached, match="lies between"):
            madd.solve(mdp, property=wanted, method="bdd")
        return
    found = madd.solve(mdp, property=wanted, method="bdd")
    assert (found.value, found.error_bound, found.explored) == (round(truth[first]), 0, len(truth))
    values, actions = found.values.diagram(), found.policy.diagram()
    for state, chance in chances(system, best, found.policy)[1].items():
        named = dict(zip(NAMES, state))
        assert found.values(state) == values(named) == pytest.approx(chance, abs=1e-9)
        assert chance == pytest.approx(truth[state], abs=1e-9) and actions(named) == found.policy(state)


def ring(count, extra=""):
    """Each token moves to a neighbour, and merges with one that is there."""
    moves = [
        " + ".join(f"0.5:(t{i}'=0)&(t{(i + side) % count}'=1)" for side in (1, -1)) for i in range(count)
    ]
    modules = [f"module m{i} [] t{i}=1 -> {move}; endmodule" for i, move in enumerate(moves)]
    tokens = [f"global t{i}:[0..1] init 1;" for i in range(count)]
    return "\n".join(
        ["mdp", *tokens, *modules, f'label "one" = {"+".join(f"t{i}" for i in range(count))}=1;', extra]
    )


def test_the_portfolio_takes_bdds_where_the_states_are_too_many(tmp_path):
    mdp = load(tmp_path, ring(60))
    found = madd.solve(mdp, property='Pmax=? [ F "one" ]')
    assert (found.route, found.value, found.explored) == ("bdd", 1, 2**60 - 1)
    assert found.policy(mdp.initial_state) == found.action is not None
    assert madd.solve(mdp, property='Pmax>=1 [ F "one" ]').value is True
    described = json.loads(CliRunner().invoke(app, ["info", str(tmp_path / "model.prism"), "--json"]).stdout)
    assert described["reachable_states"] == 2**60 - 1


def test_its_policy_is_an_ordinary_one(tmp_path):
    mdp = load(tmp_path, ring(5))
    found = madd.solve(mdp, property='Pmax=? [ F "one" ]', method="bdd")
    found.policy.save(tmp_path / "policy.json")
    for policy in found, madd.Policy.load(tmp_path / "policy.json"), pickle.loads(pickle.dumps(found.policy)):
        assert madd.evaluate(mdp, policy, property='Pmax=? [ F "one" ]').value == 1
    assert madd.simulate(mdp, found, episodes=20).goal_rate == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("[] t0=0 & t9=0 -> (n'=n+1);", r"sets 'n' to 3, outside \[0..2\]"),
        ("[] t0=0 -> 0.5:(n'=1) + n/2:(n'=0);", "sum to 0.5"),
        ("[] t0=0 -> n-1:(n'=1) + 2-n:(n'=0);", "is negative"),
        ("[] t0=0 -> (n'=mod(2,n));", "in the state"),
    ],
)
def test_a_faulty_command_is_found_with_its_line_unless_it_is_out_of_reach(command, message, tmp_path):
    wanted = {"property": 'Pmax=? [ F "one" ]', "method": "bdd"}
    with pytest.raises(madd.InputError, match=f"model.prism:83.*{message}"):
        madd.solve(load(tmp_path, ring(40, f"module odd n:[0..2]; {command} endmodule")), **wanted)
    unreachable = f"module odd n:[0..2]; on:bool; {command.replace('[]', '[] on &')} endmodule"
    assert madd.solve(load(tmp_path, ring(40, unreachable)), **wanted).value == 1


def test_a_limit_ends_an_operation_that_would_not_end_soon(tmp_path):
    """In this order of the variables, the equalities need a node for each assignment to half of them."""
    variables = " ".join(f"{name}{i}:bool;" for name in "ab" for i in range(40))
    equal = " & ".join(f"(a{i}=b{i})" for i in range(40))
    mdp = load(tmp_path, f"mdp module m {variables} [] {equal} -> (a0'=true); endmodule")
    with pytest.raises(madd.MemoryLimit), madd.limits(megabytes=25):
        madd.solve(mdp, property="Pmax=? [ F a0 ]", method="bdd")
    assert madd.solve(mdp, property="Pmax=? [ F a0 ]").value == 1
