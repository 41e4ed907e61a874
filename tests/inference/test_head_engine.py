import jax
import numpy as np
import pytest

from tests.helpers import noise, tiny_model
from zoo import Recognizer, nn
from zoo.inference.batching import Piece, form_batches
from zoo.inference.engines import Recognized
from zoo.inference.head_engine import HeadEngine, without_loop
from zoo.models import Supervised
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import Characters, LabelTransform


@pytest.mark.parametrize(
    ("text", "kept"), [("go abcabcabca", "go abc"), ("aaaaaa", "a"), ("a book", "a book")]
)
def test_a_loop_is_cut_after_its_first_turn(text, kept):
    frames = np.arange(len(text))[:, None] + np.arange(2)
    cut = without_loop(Recognized(list(text.encode()), frames, np.zeros(len(text)), None))
    assert bytes(cut.tokens).decode() == kept and cut.frames[-1, 1] == len(text)


def test_a_decoder_that_never_ends_gives_way_to_the_ctc_head():
    decoder = nn.LstmDecoder(width=4, attention=nn.DotProductAttention(4))
    model = tiny_model(nn.TdnnEncoder(8, (1,)), decoder=decoder, ctc_search_weight=0.0)
    model = Supervised().prepare(model, 2)
    variables = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), model.shapes())
    variables["params"]["decoder"]["output"]["bias"][0] = 9
    variables["params"]["ctc"]["projection"]["bias"][1] = 9
    spec = ModelSpec(model, LabelTransform(), 2)
    recognizer = Recognizer(Bundle(spec, Characters().build(["ab"]), variables))
    texts = [
        recognizer.transcribe(
            0.1 * noise(16_000), sample_rate=16_000, speech_detection=False, fallback=fallback
        ).text
        for fallback in (False, True)
    ]
    assert texts == ["a" * 58, "b"]


def test_on_a_cpu_a_wide_model_batches_only_what_it_need_not_pad():
    spec = ModelSpec(tiny_model(nn.TdnnEncoder(512, (1,))), LabelTransform(), 30)
    pieces = [Piece(None, 0, np.zeros(x * 16_000), None) for x in (8, 4, 4, 4, 3, 3, 3, 3)]

    def sizes(batch_size):
        batches = form_batches(pieces, spec, HeadEngine(spec, None, None), batch_size, 1)
        return [len(batch) for batch, _ in batches]

    assert sizes(None) == [1, 4, 2, 1] and sizes(5) == [5, 3]
