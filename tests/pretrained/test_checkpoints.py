import json
import shlex
from types import SimpleNamespace

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import zoo
from tests.helpers import HELLO
from tests.pretrained.small import write_checkpoint, write_settings
from zoo import ZooError
from zoo.pretrained import read_pretrained
from zoo.pretrained.hub import download


def test_both_namings_of_weight_norm_give_the_same_kernel(tmp_path):
    expected = read_pretrained(write_checkpoint(tmp_path, "Wav2Vec2ForCTC")).variables
    tensors, module = (
        load_file(tmp_path / "model.safetensors"),
        "wav2vec2.encoder.pos_conv_embed.conv",
    )
    tensors[f"{module}.weight_g"] = tensors.pop(f"{module}.parametrizations.weight.original0")
    tensors[f"{module}.weight_v"] = 3 * tensors.pop(f"{module}.parametrizations.weight.original1")
    save_file(tensors, tmp_path / "model.safetensors")
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6),
        read_pretrained(tmp_path).variables,
        expected,
    )


def test_a_bias_is_taken_for_zero_only_if_the_config_says_so(tmp_path):
    tensors = load_file(write_checkpoint(tmp_path, "ParakeetForCTC") / "model.safetensors")
    del tensors["encoder.layers.1.self_attn.q_proj.bias"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(ZooError, match=r"lacks the tensor .*q_proj\.bias"):
        zoo.load(tmp_path)


def test_a_setting_that_our_blocks_lack_is_refused(tmp_path):
    config = write_checkpoint(tmp_path, "HubertModel") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"hidden_act": "relu"}))
    with pytest.raises(ZooError, match="hidden_act = relu"):
        zoo.load(tmp_path)


def test_an_encoder_alone_encodes_and_says_how_to_get_text(tmp_path):
    recognizer = zoo.load(write_checkpoint(tmp_path, "HubertModel"))
    assert recognizer.encode(np.ones(16_000), sample_rate=16_000).shape == (49, 16)
    with pytest.raises(ZooError, match="finetune/new_head"):
        recognizer.transcribe(HELLO)


def test_the_model_card_gives_the_languages(tmp_path):
    card = "---\r\nlanguage:\r\n- no\r\n- sv-SE\r\n---\r\n# A model: it has [odd: text"
    (write_checkpoint(tmp_path, "ParakeetForRNNT") / "README.md").write_text(card)
    recognizer = zoo.load(tmp_path)
    assert recognizer.languages == ("no", "sv")
    with pytest.raises(ZooError, match="knows no sv"):
        recognizer.transcribe(HELLO, language="de")


@pytest.fixture
def offers(monkeypatch, tmp_path):
    """Stands in for a repository with only pickles. Holds the parent commit of each conversion."""
    write_settings(tmp_path / "head", "Wav2Vec2ForCTC")
    write_checkpoint(tmp_path / "after-head", "Wav2Vec2ForCTC")
    parents = []
    hub = {
        "hf_hub_download": lambda *_, **__: tmp_path / "head" / "config.json",
        "snapshot_download": lambda _, revision, **__: tmp_path / (revision or "head"),
        "get_repo_discussions": lambda _, author, **__: [
            SimpleNamespace(author=author, git_reference=parent) for parent in parents
        ],
        "list_repo_commits": lambda _, revision: [
            SimpleNamespace(commit_id=name) for name in (f"after-{revision}", revision)
        ],
    }
    for name, function in hub.items():
        monkeypatch.setattr(huggingface_hub, name, function)
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    return parents


def test_the_hubs_conversion_of_this_revision_is_used_and_recalled(offers):
    offers += ["older", "head"]
    assert download("someone/model").name == "after-head"
    offers.clear()
    assert download("someone/model").name == "after-head"


def test_without_a_conversion_the_command_for_one_is_given(offers):
    offers.append("older")
    with pytest.raises(ZooError, match="never read") as caught:
        download("someone/model")
    _, _, program, *arguments = shlex.split(str(caught.value).splitlines()[1])
    assert arguments == ["someone/model", "main", "Wav2Vec2ForCTC", "AutoProcessor"]
    compile(program, "command", "exec")
