"""Times cases beside their peers, on whatever device is here, and prints a table for each.

The peers are installed on first use.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.cases import CASES, CPU_SUITE, EXAMPLE_MANIFEST, GPU_SUITE, PROGRAMS
from benchmarks.contest import Case, Machine
from benchmarks.worker import Contender
from zoo.evaluation.tables import as_markdown

PEAK = Contender("zoo, peak", "arithmetic.peak", {})
Result = dict[str, Any]


def seconds_of(result: Result) -> list[float]:
    return [run["seconds"] for run in result["runs"]]


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}}-{max(values):{form}})"


def cells(case: Case, result: Result, ours: Result, least_seconds: float) -> dict[str, str]:
    """A speed-up is that of each round, whose two runs met the machine in much the same mood."""
    times, last = seconds_of(result), result["runs"][-1]
    usual, compiling = statistics.median(times), result["warm_up"]["compiling"]
    ratios = [theirs / own for theirs, own in zip(times, seconds_of(ours), strict=True)]
    device = f" + {last['device_mb']:.0f} on the device" if last["device_mb"] else ""
    return {
        "Contender": result["name"],
        "Audio s/s": f"{case.audio_seconds / usual:.1f}" if case.audio_seconds else "",
        "Run, s (range)": spread(times, ".3g"),
        "Our speed-up (range)": "" if result is ours else spread(ratios, ".2f"),
        "Share of peak": f"{least_seconds / usual:.0%}" if result is ours and least_seconds else "",
        "Load, s": f"{result['load']:.1f}",
        "First run, s": f"{result['warm_up']['seconds']:.1f}",
        "Of that, XLA compiling": f"{compiling:.1f}" if compiling else "",
        "Peak MB": f"{last['host_mb']:.0f}{device}",
        "Of that, added by running": f"{last['host_mb'] - last['loaded_mb']:.0f}",
        "Output": case.judge(last["output"], ours["runs"][-1]["output"]),
    }


def contest(name: str, options: argparse.Namespace, machine: Machine) -> None:
    case = CASES[name](options, machine)
    chosen = [
        one
        for one in case.contenders
        if one.is_ours
        or (options.peers in one.name and ("compiled" not in one.name or options.compile))
    ]
    work = case.arithmetic and machine.run_once(case.arithmetic, case.task, "zoo")
    results = machine.race(chosen + [PEAK] * bool(case.arithmetic), case.task, options.repeats)
    least, about = 0.0, f"{case.audio_seconds:.0f} s of audio, " if case.audio_seconds else ""
    if work:
        peak = max(run["output"] for run in results.pop()["runs"])
        least = work / peak
        about += f"{work / 1e9:.0f} GFLOP at a peak of {peak / 1e9:.0f} a second, "
    print(f"\n{name}: {about}on {machine.description}\n")
    print(as_markdown([cells(case, x, results[0], least) for x in results]), flush=True)


def scaling(name: str, options: argparse.Namespace, machine: Machine) -> None:
    """Ours alone, on --clips and on ten times as many."""
    found = []
    for count in (few := options.clips or 3), 10 * few:
        case = CASES[name](argparse.Namespace(**vars(options) | {"clips": count}), machine)
        (result,) = machine.race(case.contenders[:1], case.task, options.repeats)
        found.append((case.audio_seconds or count, statistics.median(seconds_of(result))))
    (size, short), (larger, long) = found
    print(f"{name}: {larger / size:.1f}x the input takes {long / short:.1f}x as long, {long:.3g} s")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        help=f"by default, the device's suite; of {', '.join([*CASES, *PROGRAMS])}",
    )
    parser.add_argument(
        "--manifest",
        default=EXAMPLE_MANIFEST,
        help="English clips to draw from (the example digits)",
    )
    parser.add_argument(
        "--clips", type=int, help="how many (32 on a CPU, 256 on a GPU); for scoring, copies (10)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs after the first (3)")
    parser.add_argument("--random-weights", action="store_true", help="real sizes, no download")
    parser.add_argument("--peers", default="", help="only the peers whose names contain this")
    parser.add_argument("--compile", action="store_true", help="on a GPU, try torch.compile too")
    parser.add_argument("--scaling", action="store_true", help="time ours on ten times the input")
    parser.add_argument("--lm", help="for ctc-lm: an ARPA model of lower-case words")
    parser.add_argument("--logits", help="for ctc-lm and ctc-hotwords: an .npz to keep them in")
    parser.add_argument("--ref", help="for scoring: references, in lower case with no punctuation")
    parser.add_argument("--hyp", help="for scoring: hypotheses")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    for name in {*options.cases} - {*CASES, *PROGRAMS}:
        parser.error(f"there is no case {name}")
    machine = Machine.here(Path())
    if not options.cases:
        options.cases = GPU_SUITE if machine.gpu else CPU_SUITE
        options.random_weights |= machine.gpu
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            if name in PROGRAMS:
                subprocess.run([sys.executable, "-m", *PROGRAMS[name]], check=True)
            else:
                (scaling if options.scaling else contest)(
                    name, options, replace(machine, scratch=Path(scratch))
                )


main()
