"""Policies and bounds for models whose joint actions are not listed."""

import json
import math

import pyRDDLGym
import pytest

import madd
from madd.formats.rddl import competition_files
from madd.model.problem import Problem
from madd.solving.approximate.decomposition import upper_bounds
from madd.solving.approximate.engine import ApproximateEngine
from madd.solving.approximate.factors import factors_of_terms

LAMPS = """
domain lamps {
  types { lamp : object; };
  pvariables {
    WORTH(lamp) : { non-fluent, real, default = 1 };
    lit(lamp) : { state-fluent, bool, default = false };
    light(lamp) : { action-fluent, bool, default = false };
  };
  cpfs { lit'(?l) = light(?l) | (lit(?l) ^ Bernoulli(0.5)); };
  reward = sum_{?l : lamp} [WORTH(?l) * lit(?l) - 0.1 * light(?l)];
  action-preconditions { (sum_{?l : lamp} light(?l)) == 3; };
}
non-fluents street { domain = lamps; objects { lamp : {LAMPS}; }; non-fluents { WORTH(l2) = 9; WORTH(l3) = 9; }; }
instance night { domain = lamps; non-fluents = street; horizon = 6; discount = 1.0; }
"""


def lamps(tmp_path, count):
    (path := tmp_path / "lamps.rddl").write_text(
        LAMPS.replace("LAMPS", ",".join(f"l{i}" for i in range(count)))
    )
    return madd.load(path)


def test_a_policy_picks_the_best_of_many_actions_and_is_stored(tmp_path):
    mdp = lamps(tmp_path, 100)
    found = madd.solve(mdp, method=ApproximateEngine(seconds=0.3))
    assert mdp.is_unlisted and {"light(l2)", "light(l3)"} < set(found.action.split("+"))
    found.policy.save(path := tmp_path / "policy.json")
    assert madd.simulate(mdp, madd.Policy.load(path), episodes=50).mean > 5 * 18 + 5
    document = json.loads(path.read_text())
    document["usual"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(madd.InputError, match="usual"):
        madd.Policy.load(path)


def test_the_bound_from_terms_holds(tmp_path):
    problem = Problem.of(mdp := lamps(tmp_path, 5))
    bound = min(upper_bounds(problem, factors_of_terms(mdp.description), 1e4), default=math.inf)
    assert madd.solve(mdp).value <= bound < 5 * 21


@pytest.mark.filterwarnings("ignore")
def test_pyrddlgym_accepts_the_agents_actions():
    found = madd.solve(name := "ippc2018:CooperativeRecon:3", method=ApproximateEngine(seconds=0.3))
    environment = pyRDDLGym.make(*map(str, competition_files(name)), enforce_action_constraints=True)
    assert madd.Agent(found).evaluate(environment, episodes=1, seed=0)["mean"] >= 0
