"""LMs, hotwords and lexicons through the Recognizer and the commands."""

import json

import jax
import numpy as np
import pytest
import soundfile

import zoo
from tests.helpers import HELLO, TINY, noise, tiny_model, write_jsonl
from zoo import nn
from zoo.inference.head_engine import HeadEngine
from zoo.inference.transcript import Hypothesis, Passage, Transcript
from zoo.lm import NeuralLm, Ngram, NgramLm
from zoo.models import Supervised
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.storage.exports import write_export
from zoo.text import Characters, LabelTransform, Phonemes

LETTERS = Characters().build(["ab cd"])
CLIP = zoo.audio.Clip(HELLO, 0.5, 0.6)
RAW = {"speech_detection": False, "fallback": False}


def randomized(shapes):
    return jax.tree.map(lambda x: noise(x.shape, x.size) / 4, shapes)


def bundle_of(tokenizer=LETTERS, **heads):
    model = tiny_model(nn.TdnnEncoder(8, (1,)), normalization="utterance").clone(**heads)
    model = Supervised().prepare(model, tokenizer.size)
    return Bundle(ModelSpec(model, LabelTransform(), 2), tokenizer, randomized(model.shapes()))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guided")
    write_export(folder / "model", bundle_of())
    zoo.lm.write_arpa(folder / "lm.arpa", Ngram(2).build(["a cab", "a bad cab", "dad"]))
    (folder / "hotwords.txt").write_text("Dab\t2\nzebra\n")
    (folder / "words.txt").write_text("a\ncab\nbad\ndab\n")
    row = {"id": "a", "audio": str(HELLO), "offset": 0.5, "duration": 0.6, "text": "a dab"}
    write_jsonl(folder / "dev.jsonl", [row])
    return folder


def test_an_lm_hotwords_a_lexicon_and_times_work_at_once_and_the_parts_add_up(
    files, cli, monkeypatch
):
    monkeypatch.chdir(files)
    command = (
        "evaluate dev.jsonl --output-dir run --model model --lm lm.arpa --hotwords hotwords.txt "
        "--lexicon words.txt --n-best 4 --lm-weight 0.3 --length-bonus 1.5 --no-speech-detection"
    )
    code, out, err = cli(*command.split())
    assert code == 0 and "'zebra'" in err and "False triggers" in out
    listed, lm = (
        json.loads((files / "run" / "hypotheses.jsonl").read_text())["n_best"],
        zoo.load_lm("lm.arpa"),
    )
    assert len({x["text"] for x in listed}) == 4 and "dab" in listed[0]["text"]
    assert listed == sorted(listed, key=lambda x: -x["score"])
    for x in listed:
        words = x["text"].split()
        assert {*words} <= {"a", "cab", "bad", "dab"} and x["length"] == len(words)
        assert x["lm"] == pytest.approx(lm.score([x["text"]])[0], abs=1e-3)
        assert x["hotwords"] == pytest.approx(2 * 3 * words.count("dab"))
        total = x["acoustic"] + 0.3 * x["lm"] + 1.5 * x["length"] + x["hotwords"]
        assert x["score"] == pytest.approx(total, abs=1e-3)

    # Other weights and hotwords compile nothing, and all trials share one pass of the encoder.
    passes, listen = [], HeadEngine.listen
    monkeypatch.setattr(HeadEngine, "listen", lambda *x: passes.append(1) or listen(*x))
    monkeypatch.setattr(jax._src.compiler, "compile_or_get_cached", None)
    options = {"lm": "lm.arpa", "lexicon": "words.txt", "n_best": 4, "speech_detection": False}
    hotwords = [
        " ".join(words) for words in np.random.default_rng(0).choice(["a", "cab"], (2000, 12))
    ]
    grid = {"lm_weight": [0.1, 5], "length_bonus": [-9, 9]}
    trials = zoo.evaluation.tune("model", "dev.jsonl", grid, hotwords=hotwords, **options)
    errors = [trial.score.wer for trial in trials]
    assert (
        len(passes) == 1 and len(errors) == 4 and errors == sorted(errors) and errors[0] < errors[3]
    )
    results = zoo.load("model").transcribe(
        [CLIP], hotwords=[{"bad": 9}], word_timestamps=True, **options
    )
    assert "bad" in [x.word for x in results[0].words] and 0 <= results[0].words[0].start < 0.6


def test_the_commands_list_rescore_and_tune(files, cli, monkeypatch):
    monkeypatch.chdir(files)
    soundfile.write("clip.wav", zoo.audio.read_audio(CLIP), 16_000)
    search = "--model model --lm lm.arpa --hotwords hotwords.txt --lexicon words.txt --n-best 4"
    command = f"transcribe clip.wav {search} --rescore-lm lm.arpa --no-speech-detection"
    line = json.loads(cli(*command.split())[1])
    assert line["text"] == line["n_best"][0]["text"] and len(line["n_best"]) > 1
    assert all(x["rescore_lm"] == pytest.approx(x["lm"], abs=1e-3) for x in line["n_best"])
    assert "jsonl" in cli(*command.split(), "--format", "srt")[2]
    command = f"lm tune dev.jsonl {search} --lm-weight 0.3 --try length-bonus=-9,9 --json"
    tuned = json.loads(cli(*command.split())[1])
    assert sorted(x["length_bonus"] for x in tuned["trials"]) == [-9, 9]
    best = min(tuned["trials"], key=lambda x: x["wer"])
    assert tuned["best"] == {"length_bonus": best["length_bonus"]}


def neural_lm(tokenizer=LETTERS):
    model = nn.PredictorLm(tokenizer.size + 1, predictor=nn.FeedForwardPredictor(8, context=2))
    return NeuralLm(model, randomized(model.shapes()), tokenizer, LabelTransform())


@pytest.mark.parametrize("kind", ["transducer", "decoder"])
def test_a_neural_lm_joins_the_search_and_another_rescores_it_as_las_does(kind):
    heads = {
        "transducer": nn.RnaHead(0, 8, nn.StatelessPredictor(8)),
        "decoder": nn.LstmDecoder(width=8),
    }
    bundle = bundle_of(Characters().build(["abc"]), ctc=None, **{kind: heads[kind]})
    lm, second = neural_lm(bundle.tokenizer), NgramLm.of(Ngram(2, "characters").build(["abc"]))
    options = {
        "lm": lm,
        "lm_weight": 0.4,
        "length_bonus": 0.5,
        "rescore_lm": second,
        "rescore_weight": 0.1,
    }
    options |= {"length_norm": "characters", "internal_lm_weight": 0.2 * (kind == "transducer")}
    result = zoo.Recognizer(bundle).transcribe(CLIP, n_best=3, beam_size=3, **RAW, **options)
    assert result.text == result.n_best[0].text and len(result.n_best) == 3
    for x in result.n_best:
        assert (x.lm, x.rescore_lm) == pytest.approx(
            [*lm.score([x.text]), *second.score([x.text])], abs=1e-3
        )
        total = (
            x.acoustic / max(len(x.text), 1) + 0.4 * x.lm + 0.5 * len(x.text) + 0.1 * x.rescore_lm
        )
        assert x.score == pytest.approx(total - 0.2 * (x.internal_lm or 0), abs=1e-3)
        assert (x.internal_lm is None) == (kind == "decoder")
    with pytest.raises(zoo.ZooError, match="rescore-lm"):
        zoo.Recognizer(bundle).transcribe(CLIP, lm=neural_lm())


def test_a_lexicon_turns_a_phoneme_models_output_into_timed_words(tmp_path):
    (path := tmp_path / "lexicon").write_text("cat K AE T\nat AE T\ntab T AE B\nbad B AE D\n")
    recognizer = zoo.Recognizer(bundle_of(Phonemes(str(path)).build([])))
    result = recognizer.transcribe(CLIP, lexicon=path, beam_size=4, word_timestamps=True, **RAW)
    assert result.words and {x.word for x in result.words} <= {"cat", "at", "tab", "bad"}
    with pytest.raises(zoo.ZooError, match="needs a lexicon"):
        recognizer.transcribe(CLIP, hotwords=["cat"])


def test_a_long_recordings_list_holds_the_best_sums_of_its_pieces():
    lists = [("a", -1), ("b", -2)], [], [("c", -1), ("d", -5)]
    passages = [
        Passage("", [], None, {}, None, [Hypothesis(t, x, x, 1, x) for t, x in own])
        for own in lists
    ]
    expected = [Hypothesis(text, x, x, 2, x) for text, x in [("a c", -2), ("b c", -3), ("a d", -6)]]
    assert list(Transcript.of(passages, 60, None, 3).n_best) == expected


def test_zoo_lm_builds_and_measures_and_replaces_nothing(files, cli, tmp_path):
    built = "lm", "build", files / "dev.jsonl", "-o", tmp_path / "lm.arpa.gz", "--units", "subwords"
    assert "--model" in cli(*built)[2] and cli(*built, "--model", files / "model")[0] == 0
    assert "already exists" in cli(*built)[2]
    out = cli("lm", "perplexity", built[4], built[2], "--model", files / "model", "--json")[1]
    assert json.loads(out)["units"] == len("a dab") + 1 and json.loads(out)["perplexity"] < 2


def test_a_recipes_lm_and_search_reach_its_export_which_may_replace_them(
    few_digits, files, tmp_path, cli
):
    bindings = ["Recipe.ngram = @Ngram()", "Recipe.search = @Search()", "Search.length_bonus = 2"]
    zoo.train(TINY, tmp_path / "run", few_digits, steps=1, bindings=bindings)
    zoo.export(tmp_path / "run", tmp_path / "own")
    cli(
        "export", tmp_path / "run", tmp_path / "other", "--lm", files / "lm.arpa", "--lm-weight=.25"
    )
    own, other = (zoo.load(tmp_path / x)._guidance.prepare({}) for x in ("own", "other"))
    assert (own.beam_size, own.lm_weight, own.length_bonus) == (
        16,
        0.3,
        2,
    ) and "one" in own.lm.numbers
    assert (other.lm_weight, other.length_bonus) == (0.25, 2) and "cab" in other.lm.numbers
    plain = zoo.load(tmp_path / "own")._guidance.prepare({"lm": False})
    assert (plain.beam_size, plain.lm, plain.length_bonus) == (1, None, 0)
    (tmp_path / "own" / "lm.arpa.gz").unlink()
    with pytest.raises(zoo.ZooError, match="lost its language model"):
        zoo.load(tmp_path / "own")
