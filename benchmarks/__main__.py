import pkgutil
import sys
from importlib import import_module

import benchmarks

suites = [
    each.name
    for each in pkgutil.iter_modules(benchmarks.__path__)
    if each.name not in ("__main__", "harness", "inputs")
]
for name in sys.argv[1:] or suites:
    if name not in suites:
        sys.exit(f"unknown suite '{name}'; expected one of {', '.join(suites)}")
    print(f"\n## {name}\n", flush=True)
    import_module(f"benchmarks.{name}").main()
