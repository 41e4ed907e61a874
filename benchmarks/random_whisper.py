"""Writes a Whisper checkpoint with random weights, for machines that cannot download one."""

from benchmarks.worker import Run, Task

TEXT_TOKENS, VOCABULARY = 50_257, 51_865
SPECIAL = "endoftext startoftranscript en de translate transcribe startofprev nospeech notimestamps"
TOKENS_WRITTEN = 28
"""About as many as Whisper writes for a LibriSpeech clip."""


def write(task: Task) -> Run:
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
            **common,
        )
        model.save_pretrained(task["model"])
        words = {f"w{number}": number for number in range(TEXT_TOKENS)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
        tokenizer.add_special_tokens([f"<|{name}|>" for name in ids])
        tokenizer.save(f"{task['model']}/tokenizer.json")

    return run
