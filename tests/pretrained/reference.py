"""Run by the peers' Python: writes transformers' results for checkpoints, at batch 1.

Each line of stdin is a JSON object with a `model`, its `clips`, and the `out` file to write. With
`randomize`, the model's folder is first given random weights. A language model's clips are texts.
"""

import contextlib
import json
import re
import sys

import numpy as np
import safetensors.torch
import soundfile
import torch
import transformers

CLIPS_WITH_LOGITS = 3


def whisper(model, processor, inputs, with_logits, options):
    if "prompt" in options:
        options = {"prompt_ids": processor.get_prompt_ids(options["prompt"], return_tensors="pt")}
    tokens = model.generate(inputs.input_features, **options)
    text = processor.batch_decode(tokens, skip_special_tokens=True)[0]
    if not with_logits:
        return text, {}
    tokens = torch.tensor([processor.tokenizer(text).input_ids])[:, :32]
    logits = model(inputs.input_features, decoder_input_ids=tokens).logits
    return text, {"tokens": tokens, "decoder": logits}


def ctc(model, processor, inputs, with_logits, options):
    logits = model(**inputs).logits
    if model.config.model_type == "parakeet_ctc":
        logits = logits[:, : model._get_subsampling_output_length(inputs.attention_mask.sum())]
    text = processor.batch_decode(logits.argmax(-1))[0]
    return re.sub("</?s>|<unk>", "", text), {"ctc": logits}


def transducer(model, processor, inputs, with_logits, options):
    sequence = model.generate(**inputs, max_new_tokens=10_000).sequences
    text = processor.tokenizer.decode(sequence[0], skip_special_tokens=True, group_tokens=False)
    if not with_logits:
        return text, {}
    blank = model.config.blank_token_id
    tokens = sequence[sequence != blank][None, :4]
    history = torch.nn.functional.pad(tokens, (1, 0), value=blank)
    logits = model(**inputs, decoder_input_ids=history).logits
    frames = model._get_subsampling_output_length(inputs.attention_mask.sum())
    return text, {"tokens": tokens, "transducer": logits[:, :frames]}


def encoder(model, processor, inputs, with_logits, options):
    return "", {"states": model(**inputs).last_hidden_state}


def write_random_weights(folder, config):
    """Far from the usual start, so that every bias, scale and statistic counts."""
    torch.manual_seed(0)
    network = getattr(transformers, config.architectures[0])(config)
    for name, tensor in network.state_dict().items():
        if tensor.is_floating_point():
            tensor += (
                torch.rand_like(tensor) if "running_var" in name else 0.3 * torch.randn_like(tensor)
            )
    if hasattr(network, "joint"):  # Lets the predictor count, and the blank win at times.
        network.decoder.decoder_projector.weight *= 4
        network.joint.head.bias[config.blank_token_id] += 0.3
        # transformers never leaves a frame on which a TDT keeps choosing the duration 0.
        network.joint.head.bias[config.vocab_size :][:1] -= 20
    safetensors.torch.save_file(network.state_dict(), f"{folder}/model.safetensors")


@torch.no_grad()
def main(model, clips, out, randomize=False, **options):
    config = transformers.AutoConfig.from_pretrained(model)
    kind = config.architectures[0]
    if kind.endswith(("LMHeadModel", "MaskedLM")):
        return np.savez(out, **language_model(model, config, clips, randomize))
    if randomize:
        write_random_weights(model, config)
    kinds = {"Generation": whisper, "CTC": ctc, "TDT": transducer, "RNNT": transducer}
    run = next((run for ending, run in kinds.items() if kind.endswith(ending)), encoder)
    reader = transformers.AutoFeatureExtractor if run is encoder else transformers.AutoProcessor
    processor = reader.from_pretrained(model)
    loader = transformers.AutoModel if run is encoder else getattr(transformers, kind)
    network, report = loader.from_pretrained(model, dtype=torch.float32, output_loading_info=True)
    assert not [name for name in report["missing_keys"] if "masked_spec_embed" not in name], report
    texts, arrays = [], {}
    for number, clip in enumerate(clips):
        samples, rate = soundfile.read(clip, dtype="float32")
        inputs = processor(samples, sampling_rate=rate, return_tensors="pt")
        text, outputs = run(network, processor, inputs, number < CLIPS_WITH_LOGITS, options)
        texts.append(" ".join(text.split()))
        if number < CLIPS_WITH_LOGITS:
            arrays |= {f"{name}{number}": value.numpy() for name, value in outputs.items()}
    np.savez(out, texts=json.dumps(texts), **arrays)


def language_model(model, config, texts, randomize):
    """The first text's logits, and each text's log probability or pseudo-log-likelihood."""
    kind = getattr(transformers, config.architectures[0])
    if randomize:
        torch.manual_seed(0)
        network = kind(config)
        for weight in network.parameters():
            weight.normal_(std=0.3)
        network.save_pretrained(model)
    network = kind.from_pretrained(model, dtype=torch.float32)
    tokenizer, scores, first = transformers.AutoTokenizer.from_pretrained(model), [], {}
    for text in texts:
        ids = tokenizer(text)["input_ids"]
        if config.model_type == "gpt2":
            ids = torch.tensor([[config.bos_token_id, *ids, config.eos_token_id]])
            scores.append(-network(ids, labels=ids).loss.item() * (ids.shape[1] - 1))
        else:
            ids, hidden = torch.tensor([ids]), torch.eye(len(ids), dtype=torch.bool)[1:-1]
            masked, labels = (
                torch.where(hidden, tokenizer.mask_token_id, ids),
                ids.where(hidden, -100),
            )
            scores.append(-network(masked, labels=labels).loss.item() * len(hidden))
        first = first or {"tokens": ids.numpy(), "logits": network(ids).logits.numpy()}
    return first | {"scores": scores}


for line in sys.stdin:
    with contextlib.redirect_stdout(sys.stderr):
        main(**json.loads(line))
    print("written", flush=True)
