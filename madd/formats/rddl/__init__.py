"""The reader of RDDL: syntax tree, ground terms, model, and on demand its diagrams."""

from madd.formats.rddl.gym import gym_action, gym_state
from madd.formats.rddl.reader import competition_files, read, read_competition

__all__ = ["competition_files", "gym_action", "gym_state", "read", "read_competition"]
