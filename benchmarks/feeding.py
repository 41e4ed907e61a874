"""Contenders for one core's reading of padded, labelled batches: an epoch of a manifest."""

import os
from pathlib import Path

from benchmarks.worker import Run, Task

RATE, BATCH_SECONDS, BUCKETS = 16_000, 200, 8


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


def zoo_epoch(task: Task) -> Run:
    _keep_to_one_core()
    from zoo.data import Batching, Filters, shard
    from zoo.data.catalog import Catalog
    from zoo.data.index import Index
    from zoo.data.indexing import build_index, draw_samples
    from zoo.data.labelling import Labeller
    from zoo.data.pipeline import Pipeline
    from zoo.data.plan import Plan
    from zoo.text import Bytes, LabelTransform

    scratch, manifest = Path(task["scratch"], str(os.getpid())), Path(task["manifest"])
    if task.get("packed"):
        manifest = shard(manifest, scratch / "shards")[0].manifest
    labeller = Labeller(LabelTransform(), Bytes().build([]), 40)
    samples = draw_samples([Catalog.of(manifest, scratch)], [1])
    build_index(scratch / "index", samples, labeller, RATE, Filters())
    index = Index(scratch / "index", [manifest], labeller)
    plan = Plan(index.samples, index.tokens, Batching(BATCH_SECONDS, BUCKETS), RATE, 0)

    def run() -> float:
        batches = Pipeline(index, plan, RATE, workers=0).read(0, plan.steps_per_epoch)
        heard, room = map(
            sum, zip(*((x.lengths.sum(), x.samples.size) for x, _ in batches), strict=True)
        )
        return float(1 - heard / room)

    return run


def lhotse_epoch(task: Task) -> Run:
    """As icefall's recipes read raw audio. It leaves the text untokenised."""
    _keep_to_one_core()
    import json

    import lhotse
    import torch
    from lhotse.dataset import AudioSamples, DynamicBucketingSampler, K2SpeechRecognitionDataset

    torch.set_num_threads(1)
    cuts = []
    for row in map(json.loads, Path(task["manifest"]).read_text(encoding="utf-8").splitlines()):
        cut = lhotse.Recording.from_file(row["audio"], row["id"]).to_cut()
        cut = cut.truncate(
            offset=row.get("offset", 0), duration=row.get("duration"), preserve_id=True
        )
        cut.supervisions = [
            lhotse.SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=row["text"])
        ]
        cuts.append(cut.resample(RATE) if cut.sampling_rate != RATE else cut)
    settings = {"max_duration": BATCH_SECONDS, "num_buckets": BUCKETS, "shuffle": True}
    sampler = DynamicBucketingSampler(lhotse.CutSet.from_cuts(cuts), **settings)
    dataset = K2SpeechRecognitionDataset(input_strategy=AudioSamples())

    def run() -> float:
        batches = (dataset[chosen] for chosen in sampler)
        sizes = (
            (int(x["supervisions"]["num_samples"].sum()), x["inputs"].numel()) for x in batches
        )
        heard, room = map(sum, zip(*sizes, strict=True))
        return 1 - heard / room

    return run
