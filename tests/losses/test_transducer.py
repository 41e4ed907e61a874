import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import log_softmax, logsumexp

from tests.helpers import noise, relative_error
from zoo import losses
from zoo.losses import Joint, Topology

TOPOLOGIES = {
    "rnnt": Topology(),
    "rna": Topology(one_per_frame=True),
    "tdt": Topology((0, 1, 2)),
    "tdt with gaps": Topology((2, 3)),
}
LENGTHS, COUNTS = np.array([5, 4, 2, 1, 3, 0, 0]), np.array([3, 2, 3, 0, 1, 0, 1])
LABELS = np.where(np.arange(3) < COUNTS[:, None], [[0, 2, 2]], 99)


def alignments(logits, frames, labels, topology, blank=3):
    """Every path's log probability, the frames of its labels, and the nodes that it leaves."""
    symbols = log_softmax(np.float64(logits[..., :4]), -1)
    timing = log_softmax(np.float64(logits[..., 4:]), -1) if topology.durations else None

    def walk(t, u, score, written, nodes):
        if t >= frames:
            yield from [(score, written, nodes)] * int(t == frames and u == len(labels))
            return
        for is_label in (False, True)[: 1 + (u < len(labels))]:
            steps = {int(not is_label or topology.one_per_frame): 0}
            if topology.durations:
                steps = dict(zip(topology.durations, timing[t, u], strict=True))
            for step, extra in steps.items():
                if (t + step < frames or not topology.durations) if is_label else step:
                    total = score + extra + symbols[t, u, labels[u] if is_label else blank]
                    after = [*written, *[t] * is_label], [*nodes, (t, u)]
                    yield from walk(t + step, u + is_label, total, *after)

    return list(walk(0, 0, 0.0, [], []))


def random_joint(rows, frames, labels, symbols, width=8):
    shapes = (rows, frames, width), (rows, labels + 1, width), (width, symbols), (symbols,)
    return Joint(*(noise(shape, seed) for seed, shape in enumerate(shapes)))


def written_out(joint):
    hidden = jnp.maximum(joint.frames[:, :, None] + joint.predicted[:, None], 0)
    return hidden @ joint.kernel + joint.bias


@pytest.mark.parametrize("name", TOPOLOGIES)
def test_loss_best_path_and_occupancy_are_those_of_every_alignment(name):
    topology = TOPOLOGIES[name]
    logits = noise((7, 5, 4, 4 + len(topology.durations)))
    functions = losses.rnnt_loss, losses.transducer_best_path, losses.transducer_occupancy
    loss, best, occupancy = jax.jit(
        lambda x: [f(x, LENGTHS, LABELS, COUNTS, topology=topology) for f in functions]
    )(logits)
    for row, count in enumerate(COUNTS):
        paths = alignments(logits[row], LENGTHS[row], LABELS[row, :count], topology)
        expected = np.zeros((3, 5))
        if not paths:
            assert loss[row] == np.inf
        else:
            total = logsumexp([path[0] for path in paths])
            assert loss[row] == pytest.approx(-total, abs=1e-4)
            assert best[row, :count].tolist() == max(paths)[1]
            for score, written, _ in paths:
                expected[np.arange(count), written] += np.exp(score - total)
        np.testing.assert_allclose(occupancy[row], expected, atol=1e-5)


def test_uniform_logits_give_the_closed_forms():
    inputs = np.array([2]), np.array([[0]]), np.array([1])
    assert losses.rnnt_loss(np.zeros((1, 2, 2, 3)), *inputs)[0] == pytest.approx(np.log(13.5))
    assert losses.rna_loss(np.zeros((1, 2, 2, 3)), *inputs)[0] == pytest.approx(np.log(4.5))
    only_ones = losses.tdt_loss(np.zeros((1, 2, 2, 4)), *inputs, durations=(1,))
    assert only_ones[0] == pytest.approx(np.log(9))  # The label has to come first.


@pytest.mark.parametrize("name", ["rnnt", "rna", "tdt"])
def test_the_gradient_passes_a_numeric_check(name):
    topology = TOPOLOGIES[name]
    inputs = LENGTHS[:2], LABELS[:2], COUNTS[:2]
    loss = jax.jit(lambda x: losses.rnnt_loss(x, *inputs, topology=topology))
    logits = noise((2, 5, 4, 4 + len(topology.durations)))
    check_grads(loss, [logits], 1, ["rev"], eps=1e-2, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("name", ["rnnt", "tdt"])
def test_a_joint_in_tiles_gives_the_loss_and_gradient_of_its_logits(name):
    topology = TOPOLOGIES[name]
    joint = random_joint(4, 100, 40, 6 + len(topology.durations))
    labels = np.random.default_rng(0).integers(1, 6, (4, 40))
    inputs = np.array([100, 26, 70, 0]), labels, np.array([40, 14, 0, 0]), 0

    def gradient(form):
        def total(joint):
            return losses.rnnt_loss(form(joint), *inputs, topology=topology) @ np.arange(1.0, 5)

        return jax.tree.leaves(jax.jit(jax.value_and_grad(total))(joint))

    for tiled, whole in zip(gradient(lambda x: x), gradient(written_out), strict=True):
        assert relative_error(tiled, whole) < 1e-4


def test_the_logits_of_a_joint_are_never_held():
    joint, labels = random_joint(8, 300, 60, 500, 64), np.zeros((8, 60), int)
    inputs = np.full(8, 300), labels, np.full(8, 60)
    program = jax.jit(jax.grad(lambda x: losses.rnnt_loss(x, *inputs).sum())).lower(joint).compile()
    assert program.memory_analysis().temp_size_in_bytes < 8 * 300 * 61 * 500 * 4 / 10


def test_fast_emit_adds_to_the_gradient_of_writing_a_label_and_not_to_the_loss():
    logits, inputs = noise((1, 4, 2, 4)), (np.array([4]), np.array([[1]]), np.array([1]))
    plain, hasty = (
        jax.value_and_grad(lambda x, w=w: losses.rnnt_loss(x, *inputs, fast_emit=w)[0])(logits)
        for w in (0.0, 0.5)
    )
    assert hasty[0] == plain[0]
    written = losses.transducer_occupancy(logits, *inputs)[0, 0]
    extra = 0.5 * written[:, None] * (jax.nn.softmax(logits[0, :, 0]) - np.eye(4)[1])
    np.testing.assert_allclose((hasty[1] - plain[1])[0, :, 0], extra, atol=1e-6)
    np.testing.assert_allclose(hasty[1][0, :, 1], plain[1][0, :, 1], atol=1e-6)


@functools.partial(jax.jit, static_argnums=3)
def pruned(joint, acoustic, linguistic, band):
    return losses.pruned_rnnt_loss(joint, acoustic, linguistic, LENGTHS, LABELS, COUNTS, band=band)


@pytest.mark.parametrize("band", [2, 3, 9])
def test_the_pruned_loss_sums_the_alignments_within_one_joined_band(band):
    joint, acoustic, linguistic = random_joint(7, 5, 3, 4), noise((7, 5, 4), 7), noise((7, 4, 4), 8)
    found = pruned(joint, acoustic, linguistic, band)
    simple = losses.rnnt_loss(acoustic[:, :, None] + linguistic[:, None], LENGTHS, LABELS, COUNTS)
    np.testing.assert_allclose(found.simple, simple, atol=1e-4)
    logits = np.asarray(written_out(joint))
    for row, (frames, count) in enumerate(zip(LENGTHS, COUNTS, strict=True)):
        paths = alignments(logits[row], frames, LABELS[row, :count], Topology())
        bands = np.ndindex(*[max(count + 2 - band, 1)] * frames)
        kept = (
            [score for score, _, nodes in paths if all(0 <= u - low[t] < band for t, u in nodes)]
            for low in bands
        )
        totals = [-logsumexp(scores) for scores in kept if scores] or [np.inf]
        assert any(found.pruned[row] == pytest.approx(total, abs=1e-4) for total in totals)


def test_the_band_follows_a_cheap_joint_that_knows_the_alignment():
    written, acoustic = [1, 2, 3, 4, 25, 26, 27, 28], np.zeros((1, 30, 9), np.float32)
    acoustic[..., 8], acoustic[0, written, np.arange(8)] = 10, 10
    linguistic, inputs = noise((1, 9, 9)), (np.array([30]), np.arange(8)[None], np.array([8]))
    joint = Joint(acoustic + 9, linguistic, np.eye(9, dtype=np.float32), np.zeros(9, np.float32))
    found = jax.jit(lambda: losses.pruned_rnnt_loss(joint, acoustic, linguistic, *inputs, band=3))()
    assert found.pruned[0] == pytest.approx(float(found.simple[0]), abs=0.01)


def test_both_pruned_gradients_pass_a_numeric_check():
    joint, acoustic, linguistic = random_joint(7, 5, 3, 4), noise((7, 5, 4), 7), noise((7, 4, 4), 8)

    def both(kernel, acoustic, linguistic):
        found = pruned(joint._replace(kernel=kernel), acoustic, linguistic, 3)
        return found.pruned[:4], found.simple[:4]

    check_grads(both, [joint.kernel, acoustic, linguistic], 1, ["rev"], 5e-3, 5e-3, 3e-3)
