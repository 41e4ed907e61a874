"""The same Conformer and heads as speech-zoo's, in ordinary PyTorch with fused attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional

DROPOUT, MELS, CONVOLUTION_SIZE = 0.1, 80, 31


def _feed_forward(width: int) -> nn.Module:
    hidden = 4 * width
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, width)
    )


class Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.first, self.second = _feed_forward(width), _feed_forward(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(4))
        self.project, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.position = nn.Linear(width, width, bias=False)
        self.biases = nn.Parameter(torch.zeros(2, heads, 1, self.size))
        self.expand, self.contract = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.depthwise = nn.Conv1d(width, width, CONVOLUTION_SIZE, padding="same", groups=width)
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, x: Tensor, distances: Tensor, padding: Tensor) -> Tensor:
        x = x + 0.5 * self.drop(self.first(x))
        x = x + self.drop(self._attend(self.norms[0](x), distances, padding))
        gated = functional.glu(self.expand(self.norms[1](x))).masked_fill(padding[..., None], 0)
        mixed = self.depthwise(gated.transpose(1, 2)).transpose(1, 2)
        x = x + self.drop(self.contract(functional.silu(self.norms[2](mixed))))
        return self.norms[3](x + 0.5 * self.drop(self.second(x)))

    def _attend(self, x: Tensor, distances: Tensor, padding: Tensor) -> Tensor:
        rows, frames, _ = x.shape
        projected = self.project(x).view(rows, frames, 3, self.heads, self.size)
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        content, position = self.biases.to(query.dtype)
        keys = self.position(distances).view(-1, self.heads, self.size).permute(1, 2, 0)
        scores = ((query + position) * self.size**-0.5 @ keys).flatten(2)
        shifted = scores[..., frames - 1 : -1].unflatten(2, (frames, -1))[..., :frames]
        bias = shifted.masked_fill(padding[:, None, None], -1e4)
        attended = functional.scaled_dot_product_attention(query + content, key, value, bias)
        return self.output(attended.transpose(1, 2).flatten(2))


class Conformer(nn.Module):
    def __init__(self, width: int, layers: int, heads: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(400))
        self.register_buffer("filters", torch.rand(MELS, 257) / 257)
        self.register_buffer("rates", 10_000 ** -(torch.arange(0, width, 2) / width))
        self.subsample = nn.Sequential(
            nn.Conv2d(1, channels, 3, 2, 1),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, 2, 1),
            nn.ReLU(),
        )
        self.project = nn.Sequential(nn.Linear(channels * MELS // 4, width), nn.Dropout(DROPOUT))
        self.layers = nn.ModuleList(Layer(width, heads) for _ in range(layers))

    def features(self, samples: Tensor) -> Tensor:
        spectrum = torch.stft(samples, 512, 160, 400, self.window, return_complex=True)[..., :-1]
        return (self.filters @ spectrum.abs().square()).clamp(min=1e-8).log().transpose(1, 2)

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        x = self.project(self.subsample(features[:, None]).transpose(1, 2).flatten(2))
        frames = x.shape[1]
        angles = torch.arange(frames - 1, -frames - 1, -1, device=x.device)[:, None] * self.rates
        distances = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
        padding = torch.arange(frames, device=x.device) * 640 >= lengths[:, None]
        x = x.float()  # As the later layers get it, so that one compilation serves all.
        for layer in self.layers:
            x = layer(x, distances, padding)
        return x


class CtcLoss(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, vocabulary + 1)

    def forward(self, states: Tensor, labels: Tensor) -> Tensor:
        scores = self.output(states).float().log_softmax(-1).transpose(0, 1)
        frames, counts = ([x.shape[1]] * len(x) for x in (states, labels))
        return functional.ctc_loss(scores, labels, frames, counts, scores.shape[-1] - 1)


class TransducerLoss(nn.Module):
    def __init__(self, vocabulary: int, width: int, joint: int) -> None:
        super().__init__()
        self.embedding, self.drop = nn.Embedding(vocabulary + 1, joint), nn.Dropout(DROPOUT)
        self.predictor = nn.LSTM(joint, joint, batch_first=True)
        self.projection, self.prediction = nn.Linear(width, joint), nn.Linear(joint, joint)
        self.output, self.blank = nn.Linear(joint, vocabulary + 1), vocabulary

    def forward(self, states: Tensor, labels: Tensor) -> Tensor:
        from torchaudio.functional import rnnt_loss

        history = self.drop(self.embedding(functional.pad(labels, (1, 0), value=self.blank)))
        predicted = self.prediction(self.drop(self.predictor(history)[0]))
        logits = self.output((self.projection(states)[:, :, None] + predicted[:, None]).relu_())
        frames, counts = (labels.new_full((len(x),), x.shape[1]).int() for x in (states, labels))
        return rnnt_loss(logits.float(), labels.int(), frames, counts, self.blank) / labels.shape[1]


class BestRqLoss(nn.Module):
    def __init__(self, width: int, codes: int = 8192, code_width: int = 16) -> None:
        super().__init__()
        self.output = nn.Linear(width, codes)
        self.register_buffer("projection", torch.randn(4 * MELS, code_width))
        self.register_buffer("codebook", functional.normalize(torch.randn(codes, code_width)))

    def hide(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The masked features, and each masked frame's code. The other frames get -100."""
        stacked = functional.instance_norm(features.mT).mT.reshape(len(features), -1, 4 * MELS)
        codes = (stacked @ self.projection @ self.codebook.T).argmax(-1)
        starts = (torch.rand(codes.shape, device=codes.device) < 0.04).float()
        mask = functional.max_pool1d(functional.pad(starts, (9, 0)), 10, 1).bool()
        noise, wide = 0.1 * torch.randn_like(features), mask.repeat_interleave(4, 1)[..., None]
        return noise.where(wide, features), codes.where(mask, -100)

    def forward(self, states: Tensor, codes: Tensor) -> Tensor:
        return functional.cross_entropy(self.output(states).float().flatten(0, 1), codes.flatten())
