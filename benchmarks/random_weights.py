"""Writes checkpoints of real sizes with random weights, for machines that cannot download them."""

import json
import string
from pathlib import Path

from benchmarks.worker import Run, Task

TEXT_TOKENS, VOCABULARY = 50_257, 51_865
SPECIAL = "endoftext startoftranscript en de translate transcribe startofprev nospeech notimestamps"
TOKENS_WRITTEN = 28
"""About as many as Whisper writes for a LibriSpeech clip."""


def whisper(task: Task) -> Run:
    import tokenizers
    import torch
    import transformers

    ids = {name: TEXT_TOKENS + place for place, name in enumerate(SPECIAL.split())}
    end, width = ids["endoftext"], task["width"]
    common = {
        "decoder_start_token_id": ids["startoftranscript"],
        "eos_token_id": end,
        "pad_token_id": end,
    }
    config = transformers.WhisperConfig(
        vocab_size=VOCABULARY,
        num_mel_bins=task["mels"],
        d_model=width,
        **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], width // 64),
        **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 4 * width),
        encoder_layers=task["encoder_layers"],
        decoder_layers=task["decoder_layers"],
        **common,
    )

    def run() -> None:
        torch.manual_seed(0)
        with torch.device("cuda" if torch.cuda.is_available() else "cpu"), torch.no_grad():
            model = transformers.WhisperForConditionalGeneration(config)
            # One channel, driven by the position alone, makes every transcript end at one length.
            tokens = model.model.decoder.embed_tokens.weight
            positions = model.model.decoder.embed_positions.weight
            tokens[:, 0], tokens[end, 0] = 0, 1
            positions[:, 0], positions[3 + TOKENS_WRITTEN, 0] = -10, 100
        model.generation_config = transformers.GenerationConfig(
            max_length=448,
            is_multilingual=True,
            lang_to_id={f"<|{code}|>": ids[code] for code in ("en", "de")},
            task_to_id={name: ids[name] for name in ("transcribe", "translate")},
            no_timestamps_token_id=ids["notimestamps"],
            suppress_tokens=list(range(end + 1, VOCABULARY)),
            begin_suppress_tokens=[end],
            alignment_heads=[[task["decoder_layers"] - 1, head] for head in range(6)],
            **common,
        )
        model.save_pretrained(task["model"])
        transformers.WhisperFeatureExtractor(task["mels"]).save_pretrained(task["model"])
        words = {f"w{number}": number for number in range(TEXT_TOKENS)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
        tokenizer.add_special_tokens([f"<|{name}|>" for name in ids])
        tokenizer.save(f"{task['model']}/tokenizer.json")

    return run


def ctc(task: Task) -> Run:
    """transformers' default sizes are those of wav2vec2-base and of Parakeet 0.6B."""
    import tokenizers
    import torch
    import transformers

    folder = Path(task["model"])

    def run() -> None:
        torch.manual_seed(0)
        with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
            if "wav2vec2" in task["name"]:
                model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config())
                features = transformers.Wav2Vec2FeatureExtractor()
                letters = ["<pad>", "<s>", "</s>", "<unk>", "|", "'", *string.ascii_uppercase]
                folder.mkdir()
                (folder / "vocab.json").write_text(
                    json.dumps({x: n for n, x in enumerate(letters)})
                )
                tokenizer = transformers.Wav2Vec2CTCTokenizer(str(folder / "vocab.json"))
            else:
                model = transformers.ParakeetForCTC(transformers.ParakeetCTCConfig())
                features = transformers.ParakeetFeatureExtractor()
                words = {f"w{number}": number for number in range(1024)} | {"<pad>": 1024}
                backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
                tokenizer = transformers.ParakeetTokenizer(
                    tokenizer_object=backend, pad_token="<pad>"
                )
        for part in (model, features, tokenizer):
            part.save_pretrained(folder)

    return run
