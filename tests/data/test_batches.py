import itertools
from collections import Counter

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import HELLO, digit_rows, index_of, tone
from zoo.data import Batching, Noise
from zoo.data import plan as planning
from zoo.data.pipeline import Pipeline, Share
from zoo.data.plan import Mixture, Plan, bucket_limits

BATCHING = Batching(seconds=20, buckets=3, speeds=(0.9, 1.1))


def plan_of(samples, seed=0):
    return Plan(np.array(samples), np.array(samples) // 1000, BATCHING, 16_000, seed)


@given(st.lists(st.integers(1, 250_000), min_size=1, max_size=60), st.integers(0, 10**6))
def test_any_epoch_holds_each_clip_once_at_each_speed_within_its_shape(samples, epoch):
    plan, seen = plan_of(samples), Counter()
    for step in range(epoch * plan.steps_per_epoch, (epoch + 1) * plan.steps_per_epoch):
        shape, clips, speeds, keys, _ = plan[step]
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
    assert room(bucket_limits(*np.unique(lengths, return_counts=True), count)) == best


def test_a_corpus_too_large_to_shuffle_in_memory_still_has_whole_epochs(monkeypatch):
    monkeypatch.setattr(planning, "LARGEST_STORED_SHUFFLE", 4)
    monkeypatch.setattr("zoo.data.columns.CHUNK", 37)
    plan = plan_of(range(9000, 90_000, 200))
    steps = np.arange(2 * plan.steps_per_epoch).reshape(2, -1)
    first, second = (np.concatenate([plan[n].clips for n in epoch]).tolist() for epoch in steps)
    assert sorted(first) == sorted(second) == sorted(2 * list(range(405))) and first != second


def test_rows_come_in_the_multiple_that_is_asked_for():
    samples = np.arange(9000, 90_000, 200)
    plan = Plan(samples, samples, Batching(seconds=60, row_multiple=8), 16_000, 0)
    assert {shape.rows % 8 for shape in plan.shapes} == {0}
    assert sum(len(plan[n].clips) for n in range(plan.steps_per_epoch)) == len(samples)


def test_shares_follow_the_weights_or_else_the_hours_and_the_temperature():
    assert Batching().shares([90, 10], [None, None]) == pytest.approx([0.9, 0.1])
    assert Batching().shares([90, 10], [None, 3]) == pytest.approx([0.25, 0.75])
    assert Batching(temperature=2).shares([90, 10], [None, None]) == pytest.approx([0.75, 0.25])
    with pytest.raises(ValueError, match="not both"):
        Batching(temperature=2).shares([90, 10], [1, 1])


def test_a_mixture_repeats_one_corpus_and_goes_through_the_other_over_several_epochs():
    samples, corpora = np.full(100, 16_000), np.repeat([0, 1], [90, 10])
    mixture = Mixture(corpora, [1 / 3, 7])
    plan = Plan(samples, samples, Batching(seconds=12), 16_000, 0, mixture=mixture)
    batches = [plan[step].clips for step in range(3 * plan.steps_per_epoch)]
    assert np.bincount(np.concatenate(batches)).tolist() == [1] * 90 + [21] * 10
    assert sum(len({*corpora[clips]}) == 2 for clips in batches) > 0.8 * len(batches)


@pytest.mark.parametrize(("parts", "workers"), [(1, 2), (3, 0)])
def test_the_hosts_read_each_row_once_whatever_their_parts_or_workers(tmp_path, parts, workers):
    index = index_of(tmp_path, digit_rows("dev")[:13])
    plan = Plan(index.samples, index.tokens, BATCHING, 16_000, 0)
    shares = [Share(parts, 4, own) for own in ([0, 2], [1, 3])]
    hosts = [Pipeline(index, plan, 16_000, workers, share.rows).read(2, 6) for share in shares]
    for step, loaded in enumerate(zip(*hosts, strict=True), 2):
        expected = Pipeline(index, plan, 16_000, 0).load(step).batch
        order = np.argsort(np.concatenate([x.rows(len(expected.real)) for x in shares]))
        assert len(order) % (4 * parts) == 0 and expected.real.sum() == len(plan[step].clips)
        for first, second, wanted in zip(loaded[0].batch, loaded[1].batch, expected, strict=True):
            found = np.concatenate([first, second])[order]
            np.testing.assert_array_equal(found[: len(wanted)], wanted)
            assert not found[len(wanted) :].any()


def test_noise_is_mixed_in_at_its_ratio_and_the_same_way_each_time(tmp_path):
    (tmp_path / "noise").mkdir()
    soundfile.write(tmp_path / "noise" / "hum.WAV", tone(100, 0.5), 16_000)
    index = index_of(
        tmp_path, [{"id": n, "audio": str(HELLO), "duration": 2, "text": ""} for n in range(1, 41)]
    )
    plan = Plan(index.samples, index.tokens, Batching(), 16_000, 0)
    noise = Noise(str(tmp_path / "noise"), 0.5, (10, 10))
    clean, noisy, again = (
        Pipeline(index, plan, 16_000, 0, noise=x).load(0).batch.samples
        for x in (None, noise, noise)
    )
    ratios = np.square(noisy - clean).sum(1) / np.square(clean).sum(1)
    assert 10 < np.count_nonzero(ratios) < 30 and (noisy == again).all()
    np.testing.assert_allclose(ratios[ratios > 0], 0.1, rtol=1e-3)
