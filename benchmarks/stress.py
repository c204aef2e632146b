"""Kills, full disks, damaged files and bombs: the code of tests/stress at full length. Needs Linux.

Run: python benchmarks/stress.py [kill] [disk] [fuzz] [bombs]. It exits 1 after any fault.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.stress.bombs import BOMBS, detonate
from tests.stress.fuzzing import TARGETS, fuzz
from tests.stress.interruptions import Trials
from tests.stress.workloads import WORKLOADS


def interrupt(part: str, arguments: argparse.Namespace, scratch: Path) -> int:
    for name in filter(arguments.chosen, WORKLOADS):
        trials = Trials(WORKLOADS[name], scratch / name, arguments.seed)
        moments = arguments.moments
        kept = trials.kill(moments) if part == "kill" else trials.fill(moments, arguments.disk)
        spread = ", ".join(f"{count} with {pieces}" for pieces, count in sorted(kept.items()))
        print(f"{part}, {name}: all {moments} resumed; {spread} of {trials.pieces} pieces done", flush=True)
    return 0  # a fault raises


def damage(part: str, arguments: argparse.Namespace, scratch: Path) -> int:
    total: Counter[str] = Counter()
    for name in filter(arguments.chosen, TARGETS):
        outcomes = fuzz(name, arguments.cases, scratch / name, arguments.seed)
        total += (verdicts := Counter(outcome.verdict for outcome in outcomes))
        print(f"fuzz, {name}: {dict(verdicts)}, at most {max(each.seconds for each in outcomes):.2f} s")
        for case, outcome in enumerate(outcomes):
            if outcome.verdict == "fault":
                print(f"    case {case}: {outcome.message}", flush=True)
    print(f"fuzz: {dict(total)}")
    return total["fault"]


def explode(part: str, arguments: argparse.Namespace, scratch: Path) -> int:
    faults = 0
    for name in filter(arguments.chosen, BOMBS):
        verdict, message, seconds, memory = detonate(name, scratch / "bomb")
        faults += verdict == "fault"
        print(f"{name:<48}{seconds:5.2f} s {memory / 1e6:5.0f} MB  {verdict}", message * (verdict == "fault"))
    return faults


PARTS = {"kill": interrupt, "disk": interrupt, "fuzz": damage, "bombs": explode}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--moments", type=int, default=100, help="kills or full disks for each workload")
    parser.add_argument("--cases", type=int, default=300, help="damaged copies of each file")
    parser.add_argument("--disk", type=Path, help="an empty file system of a few MB, to be filled up")
    parser.add_argument(
        "--only", default="", help="only the workloads, files or bombs with this in their name"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.chosen = lambda name: arguments.only in name
    with TemporaryDirectory() as folder:
        faults = [PARTS[part](part, arguments, Path(folder, part)) for part in arguments.parts or PARTS]
    sys.exit(any(faults))
