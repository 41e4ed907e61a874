"""Times named cases beside their peers, on whatever device is here, and prints a table for each."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.cases import CASES, EXAMPLE_MANIFEST
from benchmarks.contest import Case, Machine

COLUMNS = (
    "Contender",
    "Audio s/s",
    "Run, s (range)",
    "Our speed-up",
    "Load, s",
    "First run, s",
    "Of that, XLA compiling",
    "Peak MB",
    "Of that, added by running",
    "Output",
)


def table(case: Case, results: list[dict[str, Any]]) -> str:
    def median(result: dict[str, Any]) -> float:
        return statistics.median(run["seconds"] for run in result["runs"])

    ours, rows = results[0], [COLUMNS, ("---",) * len(COLUMNS)]
    for result in results:
        times, last = [run["seconds"] for run in result["runs"]], result["runs"][-1]
        compiling = result["warm_up"]["compiling"]
        device = f" + {last['device_mb']:.0f} on the device" if last["device_mb"] else ""
        rows.append(
            (
                result["name"],
                f"{case.audio_seconds / median(result):.1f}" if case.audio_seconds else "",
                f"{median(result):.3g} ({min(times):.3g}-{max(times):.3g})",
                "" if result is ours else f"{median(result) / median(ours):.2f}x",
                f"{result['load']:.1f}",
                f"{result['warm_up']['seconds']:.1f}",
                f"{compiling:.1f}" if compiling else "",
                f"{last['host_mb']:.0f}{device}",
                f"{last['host_mb'] - last['loaded_mb']:.0f}",
                case.judge(last["output"], ours["runs"][-1]["output"]),
            )
        )
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--manifest", default=EXAMPLE_MANIFEST, help="English clips to draw from")
    parser.add_argument("--clips", type=int, help="how many (32 on a CPU, 256 on a GPU)")
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs after the first")
    parser.add_argument("--random-weights", action="store_true", help="real sizes, no download")
    parser.add_argument("--peers", default="", help="only the peers whose names contain this")
    parser.add_argument("--lm", help="for ctc-lm: an ARPA model of lower-case words")
    parser.add_argument("--logits", help="for ctc-lm and ctc-hotwords: an .npz to keep them in")
    parser.add_argument("--ref", help="for scoring: references")
    parser.add_argument("--hyp", help="for scoring: hypotheses")
    parser.add_argument("--copies", type=int, default=10, help="for scoring: of those files")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            machine = Machine.here(Path(scratch))
            case = CASES[name](options, machine)
            chosen = [one for one in case.contenders if one.is_ours or options.peers in one.name]
            results = machine.race(chosen, case.task, options.repeats)
        print(f"\n{name}: {case.audio_seconds:.0f} s of audio on {machine.description}\n")
        print(table(case, results), flush=True)


main()
