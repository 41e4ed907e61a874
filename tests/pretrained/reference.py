"""Run by the peers' Python: writes transformers' results for a checkpoint, at batch 1."""

import json
import sys

import numpy as np
import soundfile
import torch
import transformers

name, out, *clips = sys.argv[1:]
model = transformers.WhisperForConditionalGeneration.from_pretrained(name)
processor = transformers.WhisperProcessor.from_pretrained(name)
texts, arrays = [], {}
for number, clip in enumerate(clips):
    samples, rate = soundfile.read(clip, dtype="float32")
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    tokens = model.generate(features)
    texts.append(processor.batch_decode(tokens, skip_special_tokens=True)[0].strip())
    if number < 3:
        tokens = torch.tensor([processor.tokenizer(texts[-1]).input_ids])
        logits = model(features, decoder_input_ids=tokens).logits.detach()
        arrays |= {f"tokens{number}": tokens.numpy(), f"logits{number}": logits.numpy()}
np.savez(out, texts=json.dumps(texts), **arrays)
