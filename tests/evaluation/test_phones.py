import json

import jax
import numpy as np
import pytest

import zoo
from tests.helpers import HELLO, tiny_model, write_jsonl
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.storage.exports import write_export
from zoo.text import LabelTransform, Phonemes


@pytest.fixture(scope="module")
def says_ae(tmp_path_factory):
    """An export whose one phone for any clip is AE."""
    folder = tmp_path_factory.mktemp("phones")
    (folder / "lexicon").write_text("cat K AE T\nat AE T\ntab T AE B\nbad B AE D\n")
    model = tiny_model(zoo.nn.TdnnEncoder(8, (1,)), normalization="none")
    variables = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), model.shapes())
    variables["params"]["ctc"]["projection"]["bias"][0] = 9
    tokenizer = Phonemes(str(folder / "lexicon")).build([])
    write_export(
        folder / "model", Bundle(ModelSpec(model, LabelTransform(), 8), tokenizer, variables)
    )
    return folder / "model"


def test_a_phoneme_model_is_scored_by_phones_and_names_what_it_leaves_out(says_ae, cli, tmp_path):
    texts = {"a": "Cat, at!", "b": "bad dog"}
    rows = [{"id": name, "audio": str(HELLO), "text": text} for name, text in texts.items()]
    manifest = write_jsonl(tmp_path / "test.jsonl", rows)
    code, out, err = cli("evaluate", manifest, "--model", says_ae, "--output-dir", tmp_path)
    assert code == 0 and "PER 80.00% of 5 phones" in out and "lacks dog" in err
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["per"], results["deletions"], results["unpronounced"]) == (80, 4, ["b"])
    assert "PER 80.00%" in (tmp_path / "report.html").read_text()


def test_an_alignment_is_drawn_with_its_tokens_as_text(says_ae, cli, tmp_path):
    tokens, weights, seconds = zoo.load(says_ae).alignment(HELLO)
    assert tokens == ["AE"] and seconds == 0.04 and np.median(weights) == pytest.approx(1, abs=0.01)
    assert cli("plot", HELLO, "--model", says_ae, "--output", tmp_path / "a.svg")[0] == 0
    assert ">AE</text>" in (tmp_path / "a.svg").read_text()
    code, _, err = cli("plot", HELLO, "--model", says_ae, "--output", tmp_path / "a.doc")
    assert code == 1 and ".png" in err
