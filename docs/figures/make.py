"""Make the figures of the README and the manual: `python docs/figures/make.py`."""

from pathlib import Path

from scipy.stats import poisson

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

model = madd.Builder("shop", discount=0.95)
stock, demand = model.integer("stock", 0, 30, initial=0), model.choice(poisson(5))
for amount in range(31):
    sold = (stock + amount).minimum(demand)
    left = stock + amount - sold
    profit = 5 * sold - 0.2 * left - (20 + amount if amount else 0)
    model.action(f"order{amount}", {stock: left}, when=stock + amount <= 30, reward=profit)
viz.save(madd.solve(model.build(), all_states=True), HERE / "shop.svg")

# Example 4.2 of Sutton and Barto: cars are rented and returned at two sites, and up to five are moved overnight.
model = madd.Builder("car rental", discount=0.9)
a, b = model.integer("cars at the first site", 0, 20), model.integer("cars at the second site", 0, 20)
asked_a, asked_b, back_a, back_b = (model.choice(poisson(mean)) for mean in (3, 4, 3, 2))
for k in sorted(range(-5, 6), key=abs):
    x, y = (a - k).clip(0, 20), (b + k).clip(0, 20)
    out_a, out_b = x.minimum(asked_a), y.minimum(asked_b)
    effects = {a: (x - out_a + back_a).minimum(20), b: (y - out_b + back_b).minimum(20)}
    model.action(f"move{k}", effects, when=(a >= k) & (b >= -k), reward=10 * (out_a + out_b) - 2 * abs(k))
viz.save(madd.solve(model.build()), HERE / "rental.svg")
viz.save(madd.solve("ippc2011:Navigation:1"), HERE / "navigation.svg")
viz.save(madd.compare("ippc2011:SysAdmin:1", "ippc2014:Wildfire:3"), HERE / "motifs.svg")
