import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import DIGITS, HELLO
from zoo.data import Batching, Utterance, read_manifest
from zoo.data.index import Index, build_index
from zoo.data.pipeline import Pipeline
from zoo.data.plan import Plan, bucket_limits
from zoo.text import Characters

BATCHING = Batching(seconds=20, buckets=3, speeds=(0.9, 1.1))


def plan_of(samples, seed=0):
    return Plan(np.array(samples), np.array(samples) // 1000, BATCHING, 16_000, seed)


@given(st.lists(st.integers(1, 250_000), min_size=1, max_size=60), st.integers(0, 10**6))
def test_any_epoch_holds_each_clip_once_at_each_speed_within_its_shape(samples, epoch):
    plan, seen = plan_of(samples), Counter()
    for step in range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch):
        shape, clips, speeds, keys = plan[step]
        seen.update(zip(clips, speeds, strict=True))
        assert 0 < len(clips) == len(keys) <= shape.rows and shape.rows * shape.samples <= 320_000
        assert (np.array(samples)[clips] / speeds).max() <= shape.samples
        assert np.array(samples)[clips].max() // 1000 <= shape.tokens
    assert seen == Counter(itertools.product(range(len(samples)), BATCHING.speeds))
    assert len(plan.shapes) <= 3


def test_the_order_depends_on_seed_and_epoch_only():
    def clips(seed, step):
        return plan_of(range(9000, 90_000, 500), seed)[step].clips.tolist()

    epoch = plan_of(range(9000, 90_000, 500)).steps_per_epoch
    assert clips(0, 3) == clips(0, 3) != clips(1, 3) and clips(0, 3) != clips(0, 3 + epoch)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(1, 4))
def test_no_other_buckets_have_less_padding(lengths, count):
    def room(limits):
        return sum(min(limit for limit in limits if limit >= length) for length in lengths)

    others = itertools.combinations(range(1, 13), count - 1)
    best = min(room([*limits, max(lengths)]) for limits in others)
    assert room(bucket_limits(np.array(lengths), count)) == best


def index_of(folder, utterances):
    tokenizer = Characters().build(["zero one two three four five six seven eight nine"])
    build_index(folder / "index", utterances, str.lower, tokenizer, 16_000, 3.6)
    return Index(folder / "index")


def test_unusable_clips_are_reported_and_never_cut(tmp_path, caplog):
    utterances = [
        Utterance("good", HELLO, "ONE", 1.0, 2700),
        Utterance("no speech", HELLO, "", 0, 0.1),
        Utterance("long", HELLO, "one"),
        Utterance("unlabelled", HELLO, None, 1.0),
        Utterance("foreign", HELLO, "één", 1.0),
        Utterance("lost", tmp_path / "lost.wav", "one", duration=1.0),
    ]
    assert index_of(tmp_path, utterances).tokens.tolist() == [3, 0]
    for utterance in utterances[2:]:
        assert f": {utterance.id} (" in caplog.text


@pytest.mark.parametrize(("devices", "workers"), [(1, 2), (4, 0)])
def test_rows_do_not_depend_on_devices_or_workers(tmp_path, devices, workers):
    index = index_of(tmp_path, list(read_manifest(DIGITS / "dev.jsonl"))[:13])
    plan = Plan(index.samples, index.tokens, BATCHING, 16_000, 0)
    for step, (batch, _, _) in enumerate(
        Pipeline(index, plan, 16_000, devices, workers).read(2, 6), 2
    ):
        expected = Pipeline(index, plan, 16_000, 1, 0).load(step).batch
        assert len(batch.real) % devices == 0 and batch.real.sum() == len(plan[step].clips)
        for found, wanted in zip(batch, expected, strict=True):
            np.testing.assert_array_equal(found[batch.real], wanted[expected.real])
