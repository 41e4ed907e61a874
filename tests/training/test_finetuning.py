import dataclasses
import shutil

import numpy as np
import pytest
from flax import traverse_util

import zoo
from tests.helpers import HELLO, TINY, read_jsonl, write_jsonl
from tests.pretrained.small import write_checkpoint
from zoo import ZooError
from zoo.data import read_manifest
from zoo.data.labelling import Labels
from zoo.data.pipeline import Example
from zoo.data.plan import Batching, Plan, Window
from zoo.inference.loading import read_model
from zoo.text import Characters, LabelTransform
from zoo.training import read_config
from zoo.training.finetuning import fit_labels, warm_weights
from zoo.training.recipe import WarmStart
from zoo.training.windows import Windows

QUICK = ["Batching.buckets = 1", "AdamW.warmup_steps = 0", "AdamW.learning_rate = 1e-2"]


def changed(before, after):
    before, after = (
        traverse_util.flatten_dict(read_model(str(x)).variables, sep="/") for x in (before, after)
    )
    return {name for name in after if not np.array_equal(before.get(name), after[name])}


@pytest.mark.slow
def test_lora_changes_only_its_targets_and_resumes_without_the_base(cli, few_digits, tmp_path):
    base, run = write_checkpoint(tmp_path / "base", "ParakeetForCTC"), tmp_path / "run"
    settings = [x for binding in (*QUICK, "LoRA.targets = ('query',)") for x in ("--set", binding)]
    train = "train", "finetune/lora", "--workdir", run, *settings
    assert cli(*train, "--data", few_digits, "--init", base, "--steps", 1)[0] == 0
    moved = base.rename(tmp_path / "moved")
    assert cli(*train, "--steps", 4)[0] == 0
    lines = read_jsonl(run / "metrics.jsonl")
    assert [line["step"] for line in lines if "dev_wer" in line] == [0, 1, 4]
    assert lines[-2]["loss"] < lines[1]["loss"]
    for format in ("zoo", "hf"):
        assert cli("export", run, tmp_path / format, "--step", 4, "--format", format)[0] == 0
        assert changed(moved, tmp_path / format) == {"params/encoder/layers/attention/query/kernel"}


@pytest.mark.slow
def test_a_parakeet_tdt_tunes_its_own_head_and_goes_back_to_transformers(few_digits, tmp_path):
    base, run = write_checkpoint(tmp_path / "base", "ParakeetForTDT"), tmp_path / "run"
    zoo.train("finetune/full", run, few_digits, init=base, steps=60, bindings=QUICK)
    first, *_, last = (x["loss"] for x in read_jsonl(run / "metrics.jsonl") if "loss" in x)
    assert last < 0.8 * first
    zoo.export(run, tmp_path / "hf", step=60, format="hf")
    assert not changed(f"{run}@60", tmp_path / "hf")
    assert changed(base, tmp_path / "hf") >= {
        "params/transducer/output/kernel",
        "params/transducer/predictor/layer_1/hidden/kernel",
        "params/encoder/layers/attention/query/kernel",
    }


@pytest.mark.slow
def test_a_warm_start_takes_the_encoder_and_a_ctc_head_over_the_same_tokens(tiny_run):
    recipe, base = read_config(TINY), read_model(f"{tiny_run}@20")
    start, model = WarmStart(f"{tiny_run}@20"), recipe.objective.prepare(recipe.model, 16)
    taken = warm_weights(start, model.clone(transducer=zoo.nn.RnaHead(16)), base.tokenizer)
    np.testing.assert_equal(taken, base.variables)
    others = warm_weights(start, model, Characters().build(["abcdefghijklmnop"]))
    assert others["params"].keys() == {"subsampling", "encoder"}


@pytest.mark.slow
def test_a_new_head_learns_the_datas_letters_over_a_frozen_encoder(few_digits, tmp_path):
    base, bindings = (
        write_checkpoint(tmp_path / "base", "HubertModel"),
        [*QUICK, "Recipe.frozen = ('encoder',)"],
    )
    zoo.train(
        "finetune/new_head", tmp_path / "run", few_digits, init=base, steps=2, bindings=bindings
    )
    assert changed(base, tmp_path / "run") == {
        "params/ctc/projection/kernel",
        "params/ctc/projection/bias",
    }
    assert not zoo.load(tmp_path / "run").tokenizer.uncovered("one two")


@pytest.mark.slow
def test_our_own_model_starts_from_its_last_score(tiny_run, few_digits, tmp_path):
    zoo.train("finetune/full", tmp_path, few_digits, init=f"{tiny_run}@20", steps=1, bindings=QUICK)
    first, last = (
        read_jsonl(tmp_path / "metrics.jsonl")[0],
        read_jsonl(tiny_run / "metrics.jsonl")[-1],
    )
    assert first == last | {"step": 0}
    assert not any("statistics" in name for name in changed(f"{tiny_run}@20", tmp_path))
    with pytest.raises(ZooError, match="format zoo"):
        zoo.export(tmp_path, tmp_path / "hf", format="hf")


@pytest.mark.parametrize(
    ("config", "kind", "bindings", "reason"),
    [
        ("finetune/full", None, [], "--init"),
        ("finetune/full", None, ["Pretrained.dropout = 2"], "below 1"),
        (TINY, "ParakeetForCTC", [], "finetune/full"),
        ("an4/rnnt", "ParakeetForCTC", [], "does not fit this config: front_end was"),
        ("finetune/lora", "HubertModel", [], "finetune/new_head"),
        ("finetune/full", "ParakeetForCTC", ["Recipe.frozen = ('encodr',)"], "encoder"),
    ],
)
def test_what_cannot_be_tuned_is_refused(config, kind, bindings, reason, few_digits, tmp_path):
    base = kind and write_checkpoint(tmp_path / "base", kind)
    with pytest.raises(ZooError, match=reason):
        zoo.train(config, tmp_path / "run", few_digits, init=base, bindings=bindings)


def test_labels_fit_the_vocabulary_and_never_teach_shouting(few_digits, tmp_path):
    assert (
        read_model(str(write_checkpoint(tmp_path, "Wav2Vec2ForCTC"))).spec.labels("It's, ok.")
        == "IT'S OK"
    )
    keep, one = LabelTransform("keep", "keep"), next(read_manifest(few_digits / "train.jsonl"))
    cases = [
        fit_labels(keep, [dataclasses.replace(one, text=x)]).case
        for x in ("GO ON", "Go on", "我用的是JAX和这个")
    ]
    assert cases == ["lower", "keep", "keep"]


def test_clips_of_one_language_share_windows_and_always_fit():
    random = np.random.default_rng(0)
    samples, tokens, groups = (
        random.integers(8000, 480_000, 200),
        random.integers(0, 200, 200),
        random.integers(0, 3, 200),
    )
    samples[:150] //= 10
    tokens[:150] //= 5
    plan = Plan(samples, tokens, Batching(60), 16_000, 0, Window(480_000, 448, 5, 2), groups)
    batches = [plan[step] for step in range(plan.steps_per_epoch)]
    assert sorted(np.concatenate([x.clips for x in batches])) == list(range(200))
    assert len(set(plan.shapes)) == 1 and len(batches) < 50
    for shape, clips, *_ in batches:
        assert len(set(groups[clips])) == 1 and shape.rows == 2
        for row in (clips[::2], clips[1::2]):
            assert (
                samples[row].sum() <= 480_000 and 5 + (tokens[row] + 2).sum() <= shape.tokens <= 448
            )


@pytest.mark.slow
def test_whispers_rows_are_well_formed_and_keep_timestamps_and_silence(whisper_folder):
    spec, tokenizer, *_ = read_model(str(whisper_folder))
    names = {number: name for name, number in tokenizer.added_tokens().items()}
    clips = [
        Example(np.ones(32_000, np.float32), Labels(tokenizer.encode(x), None))
        for x in (" a", " b")
    ]
    texts = set()
    for seed in range(200):
        samples, (tokens, *_) = Windows(spec, "de", []).join(clips, np.random.RandomState(seed))
        texts.add(text := "".join(names.get(x) or tokenizer.decode([x]) for x in tokens))
        if "|> b<|" in text:
            start = float(names[tokens[-4]].strip("<|>"))
            assert samples[round((start + 0.02) * 16_000) : round((start + 1.98) * 16_000)].all()
    start, end = "<|startoftranscript|>", "<|endoftext|>"
    assert texts >= {
        f"{start}<|de|><|transcribe|><|notimestamps|> a b{end}",
        f"{start}<|de|><|transcribe|><|0.00|> a<|2.00|>{end}",
        f"{start}<|nocaptions|>{end}",
    }


@pytest.mark.slow
@pytest.mark.long
def test_whisper_tunes_on_clips_with_no_stated_language(whisper_folder, tmp_path, caplog):
    rows = [{"id": "hello", "audio": str(HELLO), "text": "HELLO AND WELCOME TO THE MENAGERIE"}]
    write_jsonl(tmp_path / "dev.jsonl", rows)
    write_jsonl(tmp_path / "train.jsonl", [*rows, rows[0] | {"id": "long", "text": "word " * 450}])
    bindings = [
        "Batching.seconds = 30",
        "Recipe.frozen = ('subsampling', 'encoder')",
        "AdamW.warmup_steps = 0",
        "AdamW.learning_rate = 3e-4",
    ]
    with caplog.at_level("INFO", "zoo"):
        zoo.train(
            "finetune/full",
            tmp_path / "run",
            tmp_path,
            init=whisper_folder,
            steps=6,
            bindings=bindings,
        )
    assert "hears en" in caplog.text and "more than 441 tokens" in caplog.text
    scores = [
        x["dev_wer"] for x in read_jsonl(tmp_path / "run" / "metrics.jsonl") if "dev_wer" in x
    ]
    assert scores[0] > 50 > scores[1]
    shutil.rmtree(tmp_path / "run")  # It holds half a gigabyte.
