import gin
import jax
import pytest

from zoo import ZooError, nn
from zoo.components import from_json, to_json
from zoo.training import read_config, shipped_configs
from zoo.training.config import write_config
from zoo.training.recipe import Pretrained


@pytest.mark.parametrize("name", shipped_configs())
def test_a_shipped_config_builds_and_survives_json_and_gin(name, tmp_path):
    recipe = read_config(name)
    if not isinstance(recipe.model, Pretrained):
        assert recipe.objective.prepare(recipe.model, 10).shapes()["params"].keys() >= set(
            recipe.model.heads if recipe.hears else ["embedding", "output"]
        )
    (tmp_path / "resolved.gin").write_text(write_config(recipe))
    assert from_json(to_json(recipe)) == recipe == read_config(tmp_path / "resolved.gin")


def test_one_binding_changes_the_architecture_and_none_leaks():
    bindings = [
        "SpeechModel.encoder = @TransformerEncoder()",
        "TransformerEncoder.layers=%n",
        "n=2",
    ]
    assert read_config("quickstart", bindings).model.encoder == nn.TransformerEncoder(layers=2)
    assert nn.TransformerEncoder().layers == 12 and not gin.config_str().strip()


def test_scopes_includes_and_windows_line_ends_work(tmp_path):
    text = "include 'quickstart.gin'\nRecipe.optimizer = @slow/AdamW()\nslow/AdamW.beta1 = 0.5\n"
    (path := tmp_path / "quickstart.gin").write_bytes(
        text.replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert read_config(path).optimizer.beta1 == 0.5


def test_a_component_from_outside_the_package_can_be_named(tmp_path, monkeypatch):
    source = "import zoo\n@zoo.component\nclass Mine(zoo.nn.Encoder):\n    depth: int = 1\n"
    (tmp_path / "my_encoder.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    text = "import my_encoder\ninclude 'quickstart.gin'\nSpeechModel.encoder=@Mine()\nMine.depth=3"
    (tmp_path / "mine.gin").write_text(text)
    assert read_config(tmp_path / "mine.gin").model.encoder.depth == 3


@pytest.mark.parametrize(
    ("binding", "reason"),
    [
        ("ConformerEncoder.widht = 8", "widht.*width"),
        ("ConformerEncodr.width = 8", "Did you mean ConformerEncoder"),
        ("SpeechModel.encoder = @Nothing()", "Nothing"),
        ("ConformerEncoder.width = '8'", "must be int"),
        ("ConformerEncoder.width = True", "must be int"),
        ("ConformerEncoder.width = 0", "at least 1"),
        ("ConformerEncoder.positions = 'rope'", "rotary"),
        ("ConformerEncoder.positions = rotary", "in quotes"),
        ("SpeechModel.encoder = @LogMel()", "must be Encoder"),
        ("SpeechModel.encoder = @ConformerEncoder", "brackets"),
        ("TransformerEncoder.layers = 2", "nothing in this recipe uses TransformerEncoder"),
        ("typo/AdamW.beta1 = 0.5", "nothing in this recipe uses typo/AdamW"),
        ("learning_rate = 0.1", "nothing in this recipe uses learning_rate"),
        ("AdamW.beta1 = %typo", "%typo is not defined"),
        ("Batching.speeds = (1, 'x')", "Batching.speeds"),
        ("Batching.speeds = (1,", "--set"),
        ("Supervised.spec_augment = @Supervised()", "refers to itself"),
        ("'", "--set"),
    ],
)
def test_a_mistaken_binding_is_an_error(binding, reason):
    with pytest.raises(ZooError, match=reason):
        read_config("quickstart", [binding])


def test_a_mistake_in_a_file_names_its_line(tmp_path):
    (path := tmp_path / "mine.gin").write_text("include 'quickstart.gin'\nMfcc.deltas = 1\n")
    with pytest.raises(ZooError, match=r"mine\.gin, line 2: nothing in this recipe uses Mfcc"):
        read_config(path)


@pytest.mark.parametrize(("size", "millions"), [("s", 10.3), ("m", 30.7), ("l", 118.8)])
def test_the_librispeech_conformers_have_the_papers_sizes(size, millions):
    recipe = read_config(f"librispeech/conformer_{size}")
    weights = recipe.objective.prepare(recipe.model, recipe.units.size).shapes()["params"]
    assert round(sum(x.size for x in jax.tree.leaves(weights)) / 1e6, 1) == millions


@pytest.mark.parametrize(
    ("binding", "reason"),
    [
        ("SpeechModel.transducer = @NeuralTransducer()", "goes in SpeechModel.head"),
        ("TransducerHead.durations = (0, 2)", "include 1"),
        ("TransducerHead.band = 5", "exclude each other"),
    ],
)
def test_a_head_that_cannot_work_is_refused(binding, reason):
    with pytest.raises(ZooError, match=reason):
        read_config("an4/tdt", [binding])
