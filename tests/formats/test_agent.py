import numpy as np
import pyRDDLGym
import pytest

import madd
from madd.formats.rddl import competition_files

EPISODES = 40


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "domain", ["SysAdmin", "GameOfLife", "Navigation", "CrossingTraffic", "SkillTeaching"]
)
def test_the_agent_earns_our_value_in_pyrddlgym(tmp_path, domain):
    name = f"ippc2011:{domain}:1"
    mdp = madd.load(name)
    solution = madd.solve(mdp)
    solution.policy.save(tmp_path / "policy.json")
    agent = madd.Agent(madd.Policy.load(tmp_path / "policy.json"))
    environment = pyRDDLGym.make(*map(str, competition_files(name)))
    mean = agent.evaluate(environment, episodes=EPISODES, seed=0)["mean"]
    margin = 3.5 * madd.simulate(mdp, solution).returns.std() / np.sqrt(EPISODES)
    assert mean == pytest.approx(solution.value, abs=margin)
    assert madd.simulate(mdp, "random").mean < solution.value - margin  # so a poor agent would fail
