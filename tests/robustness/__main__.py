"""A long round of damaged files, under caps on memory and time: `python -m tests.robustness FIRST LAST [FORMAT ...]`.

It prints each seed's failure once for each place in the source, and keeps those files.
"""

import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import madd
from tests.robustness.formats import FORMATS

MEMORY = 4 * 2**30
SECONDS = 5  # of processor time for one file


def hang(*_):
    raise RuntimeError(f"still busy after {SECONDS} s")


def main(first, last, *names):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGVTALRM, hang)
    folder, places, seeds = Path(tempfile.mkdtemp()), set(), range(int(first), int(last))
    for name in names or FORMATS:
        counts = Counter()
        for seed, path in zip(seeds, FORMATS[name].mutants(folder, seeds)):
            kept = path.read_bytes()
            signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
            try:
                FORMATS[name].use(path)
                counts["used"] += 1
            except madd.MaddError as error:
                counts[type(error).__name__] += 1
            except Exception as error:
                counts["FAILED"] += 1
                if (place := traceback.extract_tb(error.__traceback__)[-1][:2]) not in places:
                    places.add(place)
                    (file := folder / f"{seed}{path.suffix}").write_bytes(kept)
                    print(file, traceback.format_exc(-3)[-1500:], sep="\n", flush=True)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        print(name, dict(counts), flush=True)
    if not places:
        shutil.rmtree(folder)
    return bool(places)


sys.exit(main(*sys.argv[1:]))
