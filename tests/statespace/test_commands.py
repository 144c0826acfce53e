"""The machine code of guarded commands, against their definition."""

import pickle
import random
from collections import Counter

import numpy as np
import pytest
from gmpy2 import mpq

import madd
from madd.model.states import initial_states, state_of
from madd.runtime import kernels
from madd.statespace import numbering
from madd.statespace.commands import expander
from madd.statespace.explore import Exploration
from madd.statespace.sources import generator_of
from tests.statespace.definition import choices

RANGES = {"x": (0, 3), "y": (-2, 2), "z": (0, 2), "w": (-1, 1)}
GAMBLE = """mdp
const double p = 0.4;
module m
  x : [0..6] init 2;
  [small] x>0 & x<6 -> p : (x'=x+1) + 1-p : (x'=x-1);
  [bold] x>1 & x<5 -> p*x/4 : (x'=x+2) + 1-p*x/4 : (x'=x-2);
endmodule
rewards [small] true : 1; [bold] true : x*p; endrewards
"""


def written(tmp_path, text, **options):
    (path := tmp_path / "model.prism").write_text(text)
    return madd.load(path, **options)


def random_text(seed):
    """Modules that synchronise. Some commands are at fault in some states."""
    rng = random.Random(seed)

    def number(depth=2):
        if not depth or rng.random() < 0.3:
            return rng.choice([*RANGES, *RANGES, "1", "2", "-1"])
        forms = "({}+{}) ({}-{}) ({}*{}) min({},{}) max({},{}) mod({},3) floor({}/2) ceil({}/3) ({}>0?{}:1)"
        risky = ["floor({}/{})", "mod({},{})", "floor(pow(2.0,{}))"] * (rng.random() < 0.2)
        return rng.choice(forms.split() + risky).format(number(depth - 1), number(depth - 1))

    def test():
        simple = f"{rng.choice(list(RANGES))}{rng.choice(['=', '!=', '<', '>=', '!='])}{rng.randint(0, 2)}"
        others = f"{number()}<={number()}", f"{number(1)}/3<{number(1)}", f"(x=0|{simple})", f"!({simple})"
        return rng.choice([simple, simple, *others])

    def update(name):
        low, high = RANGES[name]
        value = f"max({low},min({high},{number()}))" if rng.random() < 0.97 else number()
        return f"({name}'={value})"

    def command(name):
        chances = rng.choice([["1"], ["0.25", "0.75"], ["x/3", "1-x/3"], ["(z=0?0:0.5)", "(z=0?1:0.5)"]])
        chances = ["0.5", "z/4"] if rng.random() < 0.02 else chances
        guard = "&".join(test() for _ in range(rng.randint(1, 2)))
        return f"[{rng.choice(['', '', 'a', 'b'])}] {guard} -> {'+'.join(f'{p}:{update(name)}' for p in chances)};"

    modules = [
        f"module m{name} {name}:[{low}..{high}] init 0; {' '.join(command(name) for _ in range(4))} endmodule"
        for name, (low, high) in RANGES.items()
    ]
    wide = f"module wide {' '.join(f'u{i}:[0..1023];' for i in range(7))} [a] true -> (u6'=z); endmodule"
    modules.append("module always [a] true -> true; endmodule")
    rewards = f"rewards {test()} : x/2; [a] true : {number()}; [] {test()} : 0.1; endrewards"
    return "\n".join([rng.choice(["mdp", "dtmc"]), *[wide] * (seed % 2), *modules, rewards])


def by_definition(mdp):
    system, found = mdp.commands, {}
    waiting = [tuple(mdp.initial_state.values())]
    while waiting:
        if (state := waiting.pop()) not in found:
            found[state] = {}
            for action, successors in choices(system, state).items():
                chances = Counter()
                for each in successors:
                    chances[each.state] += each.probability
                mean = sum(each.probability * each.reward for each in successors)
                found[state][action] = chances, mean
                waiting += chances
    return found


def explored(mdp, **options):
    generator = generator_of(mdp)
    backup = Exploration(generator, initial_states(mdp.initial, mdp.variables)[0], **options).run()
    states = [tuple(state_of(mdp.variables, row).values()) for row in generator.layout.unpack(backup.states)]
    chances = [Counter() for _ in backup.actions]
    for choice, target, p in zip(*backup.transitions(np.array([mpq(p) for p in generator.weights], object))):
        chances[choice][states[target]] += p
    found = {state: {} for state in states}
    for choice, (owner, action) in enumerate(zip(backup.owners, backup.actions.tolist())):
        slots = (*backup.state_rewards[:, owner], backup.kinds[choice])
        found[states[owner]][action] = chances[choice], sum(generator.rewards[slot] for slot in slots)
    return found, backup


@pytest.mark.parametrize("seed", range(20))
def test_exploring_agrees_with_the_definition(tmp_path, seed):
    mdp = written(tmp_path, random_text(seed))
    try:
        right = by_definition(mdp)
    except madd.InputError:
        with pytest.raises(madd.InputError, match=r"model.prism:\d+.*in the state \("):
            explored(mdp)
    else:
        assert explored(mdp)[0] == right


@pytest.mark.parametrize("depth", [None, 0, 1, 5])
def test_two_threads_and_compiled_tables_give_the_same_states_and_layers(tmp_path, monkeypatch, depth):
    modules = (
        f"module m{i} x{i}:[0..3]; [] x{i}<3 -> 0.5:(x{i}'=x{i}+1) + 0.5:true; endmodule" for i in range(4)
    )
    mdp = written(tmp_path, "mdp " + " ".join(modules))
    generator = generator_of(mdp)
    right, stepwise = explored(mdp, depth=depth, choose=lambda states, _: generator.choices(states))
    monkeypatch.setattr(expander, "_WIDE", 2)
    monkeypatch.setattr(expander, "_FIRST_PIECE", 1)
    monkeypatch.setattr(numbering, "_COMPILED_FROM", 0)
    kernels.expect_heavy_use()
    found, backup = explored(mdp, depth=depth)
    assert found == right
    assert set(found) == {state for state in np.ndindex(4, 4, 4, 4) if depth is None or sum(state) <= depth}
    assert (backup.layers.tolist(), backup.cut) == (stepwise.layers.tolist(), depth is not None)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("[] true -> (x'=x+1);", r"sets 'x' to 4, outside \[0..3\], in the state \(x=3\)"),
        ("[] true -> 0.5:(x'=min(x+1,3)) + (x=2?0.4:0.5):true;", r"sum to 0.9, not 1, in the state \(x=2\)"),
        ("[] true -> 1-x/2:(x'=min(x+2,3)) + x/2:(x'=3);", r"-0.5 is negative, in the state \(x=3\)"),
        ("[] 1/(2-x)>0 -> (x'=x+1);", r"undefined, in the state \(x=2\)"),
    ],
)
def test_a_fault_comes_with_its_command_and_state(tmp_path, command, message):
    mdp = written(tmp_path, f"mdp\nmodule m x:[0..3];\n{command}\nendmodule")
    with pytest.raises(madd.InputError, match=rf"model.prism:3.*{message}"):
        madd.solve(mdp, property="Pmax=? [F x<0]")


def test_a_state_may_have_more_successors_than_a_piece_has_room(tmp_path):
    modules = (
        f"module m{i} x{i}:bool; [go] !x0 -> 0.5:(x{i}'=true) + 0.5:(x{i}'=false); endmodule"
        for i in range(12)
    )
    mdp = written(tmp_path, "dtmc " + " ".join(modules))
    assert madd.solve(mdp, property="P=? [X x3 & x11]").value == pytest.approx(0.25)


def test_policies_are_simulated_and_evaluated_on_the_commands(tmp_path):
    mdp, asked = written(tmp_path, GAMBLE), {"property": "Rmax=? [F x=0|x=6]"}
    best = madd.solve(mdp, **asked)
    low, high = madd.simulate(mdp, best, episodes=500, confidence=0.999, **asked).interval
    assert low < best.value < high < low + 2
    # The expected length of a gambler's ruin.
    length = 2 / 0.2 - 6 / 0.2 * (1 - 1.5**2) / (1 - 1.5**6)
    assert madd.evaluate(mdp, lambda state: "small", **asked).value == pytest.approx(length)
    assert pickle.loads(pickle.dumps(best)).policy({"x": 2}) == best.action


def test_a_stored_state_space_serves_other_probabilities_but_not_other_zeros(tmp_path):
    def solved(p, **options):
        return madd.solve(
            written(tmp_path, GAMBLE, parameters={"p": p}), property="Pmax=? [F x=6]", **options
        )

    solved(0.41, kb=tmp_path / "kb")
    for p, is_reused in (0.37, True), (0, False), (1, False):
        found = solved(p, kb=tmp_path / "kb")
        assert found.value == pytest.approx(solved(p).value)
        assert (found.abr.computed == 0) == is_reused
