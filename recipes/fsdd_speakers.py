"""Scores fsdd/dtw on each speaker of FSDD in turn, with templates from the other five alone."""

import argparse
import tempfile
from pathlib import Path

import zoo
from zoo.data.manifests import read_manifest, row_of
from zoo.files import write_json_lines

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python recipes/fsdd_speakers.py", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that `zoo prepare fsdd` wrote")
    data = parser.parse_args().data
    train, dev, test = (list(read_manifest(data / f"{x}.jsonl")) for x in ("train", "dev", "test"))
    errors = []
    for speaker in sorted({str(x.speaker) for x in train}):
        with tempfile.TemporaryDirectory() as scratch:
            others = [x for x in train + dev + test if x.speaker != speaker]
            write_json_lines(Path(scratch, "train.jsonl"), map(row_of, others))
            write_json_lines(Path(scratch, "dev.jsonl"), map(row_of, others[:1]))
            zoo.train("fsdd/dtw", Path(scratch, "run"), scratch)
            own = [x for x in train + dev + test if x.speaker == speaker]
            errors.append(zoo.evaluation.evaluate(Path(scratch, "run"), own).score.wer)
        print(f"{speaker}: {100 - errors[-1]:.1f}% of {len(own)} right", flush=True)
    print(f"Mean: {100 - sum(errors) / len(errors):.1f}%")
