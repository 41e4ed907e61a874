"""From any language model's name to something that scores text."""

from zoo.errors import ZooError
from zoo.files import PathLike, as_path
from zoo.lm import NgramLm
from zoo.lm.neural import NeuralLm

Lm = NgramLm | NeuralLm


def load_lm(name: PathLike) -> Lm:
    """Loads an ARPA file, a neural LM's workdir or export, or a Hugging Face GPT-2 or BERT."""
    path = as_path(name).expanduser()
    if path.suffix.lower() in (".bin", ".binary", ".klm") and path.is_file():
        raise ZooError(
            f"{path} looks like a binary model. Give the ARPA file that it was made from."
        )
    if path.is_file() or path.suffix.lower() in (".arpa", ".lm", ".gz"):
        return NgramLm.read(path)
    from zoo.inference.neural_lms import read_neural_lm  # It reads models, which have LMs.

    return read_neural_lm(str(name))
