"""Times EM beside hmmlearn, DTW beside librosa, and an HMM's search over a large vocabulary."""

import argparse
import functools
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import zoo
from zoo.classical import Graph, Mixtures, Parameters, dtw_distances, expectations, maximized
from zoo.data.manifests import read_manifest
from zoo.losses.lattice import NEVER
from zoo.text.corpus import read_sentences


def timed(name: str, run: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeats + 1):
        began, result = time.perf_counter(), jax.block_until_ready(run())
        seconds.append(time.perf_counter() - began)
    print(
        f"  {name}: {(usual := float(np.median(seconds[1:]))):.3f} s; the first, {seconds[0]:.2f} s"
    )
    return usual, result


def em(
    clips: int = 32, frames: int = 300, states: int = 60, width: int = 8, size: int = 39
) -> None:
    """One step of Baum-Welch for a row of states, on frames drawn from it."""
    from hmmlearn.hmm import GMMHMM

    random, state = np.random.default_rng(0), np.arange(states)
    means = random.normal(size=(states, width, size))
    picks = np.arange(frames) * states // frames, random.integers(width, size=(clips, frames))
    values = (means[picks] + random.normal(size=(clips, frames, size))).astype(np.float32)
    mixtures, loops = (
        Mixtures(np.full((states, width), 1 / width), means, np.ones_like(means)),
        np.full(states, 0.8),
    )
    weights = np.zeros((2, states), np.float32)
    weights[0, -1], weights[1, 0] = -np.log(0.8), NEVER
    ends = np.where(state == 0, 0, NEVER), -np.log(1 - loops)
    one = Graph(state, state, *ends, np.stack([state, state - 1]).clip(0), weights)
    graph, expect, lengths = (
        Graph.stacked([one] * clips, clips, 2, states),
        jax.jit(expectations),
        np.full(clips, frames),
    )

    def ours() -> float:
        found = jax.device_get(
            expect(Parameters(mixtures, loops), values, lengths, graph, graph.contexts)
        )
        maximized(Parameters(mixtures, loops), found, np.zeros(size))
        return float(found.likelihood)

    def theirs() -> float:
        model = GMMHMM(states, width, n_iter=1, init_params="", params="tmcw", implementation="log")
        model.startprob_, model.weights_, model.means_, model.covars_ = (
            np.eye(states)[0],
            *map(np.copy, mixtures),
        )
        model.transmat_ = np.diag([*loops[1:], 1]) + np.diag(1 - loops[1:], 1)
        model._init = lambda *_: None  # It would run k-means, and not use the result.
        model.n_features = size
        model._init_covar_priors()
        model._fix_priors_shape()
        return float(model.fit(values.reshape(-1, size), lengths).monitor_.history[0])

    print(f"EM: {clips} clips of {frames} frames, {states} states of {width} Gaussians")
    (own, found), (peer, expected) = timed("speech-zoo", ours), timed("hmmlearn", theirs)
    print(f"  {peer / own:.1f}x; log likelihoods {found:.0f} and {expected:.0f}")


def dtw(count: int = 2400, size: int = 26, band: float = 0.5) -> None:
    """One query against every template, at the head's one length and at lengths as they come."""
    import librosa

    random, run = np.random.default_rng(0), jax.jit(dtw_distances)
    for least, most in (24, 24), (20, 70):
        lengths, query = (
            random.integers(least, most + 1, count),
            np.float32(random.normal(size=((least + most) // 2, size))),
        )
        templates: Any = random.normal(size=(count, most, size)).astype(np.float32)
        how = {"backtrack": False, "global_constraints": True, "band_rad": band}

        def theirs(query: Any = query, each: Any = (templates, lengths), how: Any = how) -> Any:
            return [
                librosa.sequence.dtw(query.T, x[:n].T, **how)[-1, -1]
                for x, n in zip(*each, strict=True)
            ]

        print(f"DTW: {count} templates of {least} to {most} frames")
        own, found = timed(
            "speech-zoo", functools.partial(run, query, jax.device_put(templates), lengths, band)
        )
        peer, expected = timed("librosa", theirs)
        error = np.abs(found / np.array(expected) - 1).max()
        print(f"  {peer / own:.1f}x; they differ by at most {error:.0e}")


def search(model: str, manifest: str, lexicon: Path, texts: list[Path], words: int) -> None:
    """With a bigram of the commonest words that the model can pronounce."""
    recognizer, utterances = zoo.load(model), list(read_manifest(manifest))
    phones, plain = set(recognizer.tokenizer.phones), zoo.text.LabelTransform()  # type: ignore[attr-defined]
    known = {
        x.word
        for x in zoo.text.read_lexicon(lexicon)
        if {p.rstrip("012") for p in x.parts} <= phones
    }
    sentences = [plain(x).split() for x in itertools.chain(*map(read_sentences, texts))]
    counts = Counter(word for sentence in sentences for word in sentence if word in known)
    kept = {word for word, _ in counts.most_common(words)}
    built = zoo.lm.Ngram(2).build(
        " ".join(x for x in sentence if x in kept) for sentence in sentences
    )
    with tempfile.TemporaryDirectory() as scratch:
        zoo.lm.write_arpa(lm := Path(scratch, "lm.arpa"), built)
        print(f"Search: {len(kept):,} words and {len(built.sections[1].grams):,} bigrams")
        clips = [utterance.clip for utterance in utterances]
        seconds, found = timed(
            "speech-zoo", lambda: recognizer.transcribe(clips, lm=lm, lexicon=lexicon), 1
        )
    print(f"  {sum(x.duration for x in found) / seconds:.1f} s of audio a second")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.classical", description=__doc__)
    cases = parser.add_subparsers(dest="case", required=True)
    for case in ("em", "dtw"):
        cases.add_parser(case)
    own = cases.add_parser("search")
    own.add_argument("model", help="an HMM")
    own.add_argument("manifest")
    own.add_argument("lexicon", type=Path, help="such as CMUdict")
    own.add_argument("texts", type=Path, nargs="+")
    own.add_argument("--words", type=int, default=5000)
    given = vars(parser.parse_args())
    {"em": em, "dtw": dtw, "search": search}[given.pop("case")](**given)  # type: ignore[operator]
