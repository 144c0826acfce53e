"""Models of any size for the `features` suite. No other suite and no test uses them."""

import json
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from scipy.stats import poisson

import madd

RDDL = """
domain belts {{
  types {{ belt : object; }};
  pvariables {{
    JAM : {{ non-fluent, real, default = {jam} }};
    FEEDS(belt, belt) : {{ non-fluent, bool, default = false }};
    moving(belt) : {{ state-fluent, bool, default = true }};
    clear(belt) : {{ action-fluent, bool, default = false }};
  }};
  cpfs {{
    moving'(?b) = if (clear(?b)) then KronDelta(true)
      else Bernoulli(moving(?b) * (1 - JAM * (1 + [sum_{{?c : belt}} (FEEDS(?b, ?c) ^ ~moving(?c))])));
  }};
  reward = sum_{{?b : belt}} [moving(?b) - 0.4 * clear(?b)];
}}
non-fluents line {{ domain = belts; objects {{ belt : {{ {belts} }}; }}; non-fluents {{ {links} }}; }}
instance plant {{ domain = belts; non-fluents = line; max-nondef-actions = 1; horizon = 30; discount = 1.0; }}
"""
PDDL = """
(define (domain valves) (:requirements :probabilistic-effects :conditional-effects :typing)
  (:types valve) (:predicates (shut ?v - valve) (greased))
  (:action grease :effect (greased))
  (:action turn :parameters (?v - valve) :precondition (greased)
    :effect (and (probabilistic 0.9999 (shut ?v)) (not (greased)))))
(define (problem plant) (:domain valves) (:objects {valves} - valve)
  (:init {chances}) (:goal (forall (?v - valve) (shut ?v))))
"""
LIFT = """
(define (domain lift) (:requirements :probabilistic-effects :typing)
  (:types crate) (:predicates (held ?c - crate) (stowed ?c - crate) (free))
  (:action grip :parameters (?c - crate) :precondition (and (free) (not (stowed ?c)))
    :effect (probabilistic 0.8 (and (held ?c) (not (free)))))
  (:action stow :parameters (?c - crate) :precondition (held ?c)
    :effect (and (free) (not (held ?c)) (probabilistic 0.9 (stowed ?c)))))
(define (problem quay) (:domain lift) (:objects {crates} - crate)
  (:init (free)) (:goal (forall (?c - crate) (stowed ?c))))
"""
PRISM = """
mdp
const int JOBS = {jobs};
const double crash = 0.05;
module spool
  left : [0..JOBS] init JOBS;
  [fast] left > 0 -> 0.9 : (left' = left - 1) + 0.1 : true;
  [slow] left > 0 -> 0.5 : (left' = left - 1) + 0.5 : true;
endmodule
module printer
  heat : [0..99];
  broken : bool;
  [fast] !broken -> crash * heat / 99 : (broken' = true) + 1 - crash * heat / 99 : (heat' = min(heat + 7, 99));
  [slow] !broken -> (heat' = max(heat - 3, 0));
  [mend] broken -> (broken' = false) & (heat' = 0);
endmodule
rewards "time" [fast] true : 1; [slow] true : 1; [mend] true : 40; endrewards
"""


def belts(count: int, jam: float = 0.07) -> str:
    """RDDL: a line of conveyor belts, each of which jams more often when the next one stands."""
    names = [f"b{i}" for i in range(count)]
    links = " ".join(f"FEEDS({a}, {b});" for a, b in pairwise(names))
    return RDDL.format(belts=", ".join(names), links=links, jam=jam)


def valves(count: int) -> str:
    """Conformant PDDL: valves that may be open, and must all be shut."""
    names = [f"v{i}" for i in range(count)]
    return PDDL.format(
        valves=" ".join(names), chances=" ".join(f"(probabilistic 0.3 (shut {v}))" for v in names)
    )


def crates(count: int) -> str:
    """PPDDL: a crane that stows crates, with 2 ** count states and more."""
    return LIFT.format(crates=" ".join(f"c{i}" for i in range(count)))


def printer(jobs: int) -> str:
    """PRISM: a printer that breaks more often when hot, with about 200 * jobs states."""
    return PRISM.format(jobs=jobs)


def lamps(count: int) -> str:
    """PRISM: a ring of lamps, each of which flickers until it and the one before are lit, with 2 ** count states."""
    modules = (
        f"module lamp{i} on{i} : bool;\n"
        f"  [] !(on{i} & on{(i - 1) % count}) -> 0.5 : (on{i}' = true) + 0.5 : (on{i}' = false);\nendmodule"
        for i in range(count)
    )
    return "\n".join(["mdp", *modules, f'label "lit" = {" & ".join(f"on{i}" for i in range(count))};'])


def walk(count: int) -> str:
    """An explicit model of the logic."""
    moves = {f"s{i}": {"a": {f"s{(i + 1) % count}": "2/3", f"s{7 * i % count}": "1/3"}} for i in range(count)}
    labels = {f"s{i}": ["p"] for i in range(0, count, 3)}
    return json.dumps({"belief": dict.fromkeys(moves, f"1/{count}"), "labels": labels, "transitions": moves})


def depot(size: int) -> madd.MDP:
    """Two stocks under random demand, with about 1,000 * size states."""
    model = madd.Builder("depot", horizon=30)
    busy = model.parameter("busy", 0.6)
    stocks = [model.integer("crates", 0, 40 * size - 1), model.integer("drums", 0, 24)]
    for stock, top in zip(stocks, (40 * size - 1, 24)):
        model.always({stock: (stock - model.chance(busy)).maximum(0)})
        model.action(f"order{top}", {stock: (stock + 3).minimum(top)}, cost=1.5)
        model.reward((stock > 0) - 0.01 * stock)
    model.action("wait")
    model.initial(stocks[0] >= 0)
    return model.build()


def reservoir(levels: int) -> madd.MDP:
    """A reservoir under Poisson rain, with ten rates of release."""
    model = madd.Builder("reservoir", discount=0.97)
    level, rain = model.integer("level", 0, levels - 1, initial=0), model.choice(poisson(4))
    for rate in range(10):
        after = (level - rate + rain).minimum(levels - 1)
        model.action(f"release{rate}", {level: after}, when=level >= rate, reward=rate**0.5)
    model.reward(-3 * (level > 0.9 * levels))
    return model.build()


def wear(states: int) -> tuple[list[sp.csr_array], np.ndarray]:
    """Transition and reward arrays of a machine that wears by 0 to 2 a step until it is replaced."""
    age = np.arange(states)

    def moves(start: np.ndarray) -> sp.csr_array:
        ends = np.minimum(start[:, None] + np.arange(3), states - 1)
        return sp.csr_array(
            (np.tile([0.5, 0.3, 0.2], states), (age.repeat(3), ends.ravel())), (states, states)
        )

    return [moves(age), moves(0 * age)], np.column_stack([1 - age / states, np.full(states, -20)])
