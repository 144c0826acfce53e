"""Make the figures of the README and the manual: `python docs/figures/make.py`."""

from pathlib import Path

import cpp
import madd
import viz

HERE = Path(__file__).parent

p, q = madd.Manager().variables("p", "q")
f = p.ite(0.1, q.ite(0.2, 0.3))
shape, values = f.split()
orders = {"ADD": f, "MADD and values": (shape, values), "MMADD and names": shape.split()}

viz.save(orders, HERE / "orders.svg")
viz.save(madd.solve(madd.load("example:greenhouse")).policy, HERE / "policy.svg")
viz.save(cpp.load("example:gripper").trace("a b"), HERE / "beliefs.svg")
