"""The PRISM and JANI readers against published values, on models written for madd."""

import json

import pytest

import madd

# Knuth and Yao (1976) roll a die with a fair coin. Each inner node of their graph has two successors.
GRAPH = {0: (1, 2), 1: (3, 4), 2: (5, 6), 3: (1, 11), 4: (12, 13), 5: (14, 15), 6: (2, 16)}  # 10 + a face


def die_in_prism():
    flips = (f"[flip] node={n} -> 1/2:(node'={a}) + 1/2:(node'={b});" for n, (a, b) in GRAPH.items())
    return f'dtmc module die node : [0..16]; {" ".join(flips)} endmodule rewards "flips" [flip] true : 1; endrewards'


def die_in_jani():
    def destination(node):
        assignments = [{"ref": "node", "value": node}, {"ref": "flips", "value": 1}]
        return {"location": "l", "probability": {"exp": 0.5}, "assignments": assignments}

    def edge(node, successors):
        guard = {"exp": {"op": "=", "left": "node", "right": node}}
        return {"location": "l", "guard": guard, "destinations": list(map(destination, successors))}

    kind = {"kind": "bounded", "base": "int", "lower-bound": 0, "upper-bound": 16}
    variables = [
        {"name": "node", "type": kind, "initial-value": 0},
        {"name": "flips", "type": "real", "transient": True, "initial-value": 0},
    ]
    edges = [edge(*item) for item in GRAPH.items()]
    die = {"name": "die", "locations": [{"name": "l"}], "initial-locations": ["l"], "edges": edges}
    parts = {"variables": variables, "automata": [die], "system": {"elements": [{"automaton": "die"}]}}
    return json.dumps({"jani-version": 1, "name": "die", "type": "dtmc", **parts})


@pytest.mark.parametrize(
    ("name", "text"), [("die.pm", die_in_prism()), ("die.jani", die_in_jani())], ids=["prism", "jani"]
)
def test_knuth_and_yaos_die_is_fair_and_takes_eleven_thirds_of_a_flip(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    for face in range(1, 7):
        assert madd.solve(path, property=f"P=? [ F node=10+{face} ] = 1/6").value is True
    assert madd.solve(path, property='R{"flips"}=? [ F node>10 ]').value == pytest.approx(11 / 3)


def test_bold_play_is_optimal_in_an_unfair_casino(tmp_path):
    """Dubins and Savage (1965): a quarter of the goal is worth p^2, a half p, and three quarters p + (1 - p) p."""
    bets = (f"[bet{k}] x>={k} & x+{k}<=8 -> p:(x'=x+{k}) + 1-p:(x'=x-{k});" for k in range(1, 5))
    (path := tmp_path / "casino.nm").write_text(
        f"mdp const double p = 0.4; const int X; module m x : [0..8] init X; {' '.join(bets)} endmodule"
    )
    path.with_suffix(".props").write_text('Pmin=? [ F x=8 ]\n"best": Pmax=? [ F x=8 ]')
    for fortune, chance in (2, 0.16), (4, 0.4), (6, 0.64):
        best = madd.solve(madd.load(path, parameters={"X": fortune}), property=2)
        assert (best.property, best.value) == ("best", pytest.approx(chance))
