"""From a caller's LM and lexicon to the network of an HMM's search, kept on the devices."""

import logging
from typing import Any

from zoo.classical.decoding import Network
from zoo.classical.graphs import Forms
from zoo.classical.heads import tables_of
from zoo.errors import ZooError, some
from zoo.inference.guidance import Guidance
from zoo.inference.language_models import Lm
from zoo.inference.options import Options
from zoo.lm import NgramLm
from zoo.text import PronouncingTokenizer
from zoo.text.lexicon import read_pronunciations, unstressed

log = logging.getLogger(__name__)


def forms_of(words: PronouncingTokenizer, token: int, phones: dict[str, int]) -> Forms:
    return [[phones[phone] for phone in form] for form in words.pronunciations(token)]


def phone_numbers(tokenizer: Any) -> dict[str, int]:
    return {phone: number for number, phone in enumerate(tokenizer.phones)}


class HmmGuidance(Guidance):
    """A lexicon replaces the model's own. With an LM, only the words of both are written."""

    def network(self, options: Options) -> Network:
        return self._kept(self._lm_guide, options.lm, options.lexicon)

    def tokenizer_for(self, options: Options) -> Any:
        return options.lexicon or self._bundle.tokenizer

    def _lexicon(self, path: str) -> Any:
        known, entries, lacking = phone_numbers(self._bundle.tokenizer), [], set[str]()
        listed = read_pronunciations(path)
        for word, phones, _ in listed:
            own = [
                next((y for y in (x, unstressed(x), unstressed(x).swapcase()) if y in known), x)
                for x in phones
            ]
            if unknown := {*own} - known.keys():
                lacking |= unknown
            else:
                entries.append((word, own))
        if not (words := PronouncingTokenizer.of(entries)).size:
            raise ZooError(
                f"No word of {path} is in the model's phones: {' '.join(known).strip()}."
            )
        if lacking:
            message = "%s: %d pronunciations are left out, since the model lacks the phones %s."
            log.warning(message, path, len(listed) - len(entries), some(sorted(lacking), 20))
        return words

    def _lm_guide(self, lm: Lm | None, lexicon: Any) -> Any:
        spec, tokenizer, variables, *_ = self._bundle
        words: Any = lexicon or tokenizer
        phones = phone_numbers(tokenizer)
        numbers = dict.fromkeys(range(words.size), 1) if lm is None else _numbers(words, lm)
        if lexicon and (unused := [x for n, x in enumerate(words.units) if n not in numbers]):
            message = "%d words of the lexicon are not in the LM, and cannot be written: %s. %s"
            log.warning(message, len(unused), some(unused), "Give an --lm that has them, or none.")
        vocabulary = [
            (token, number, forms_of(words, token, phones)) for token, number in numbers.items()
        ]
        head: Any = spec.model.head
        ngrams = getattr(lm, "tables", None)
        return self._place(Network.of(vocabulary, *tables_of(variables), head.silence, ngrams))


def _numbers(words: PronouncingTokenizer, lm: Lm) -> dict[int, int]:
    """Each token's number in the LM. Of the spellings that it takes for one, the shortest stays."""
    if not isinstance(lm, NgramLm) or lm.units != "words":
        raise ZooError("An HMM takes an n-gram model of words. Other LMs suit end-to-end models.")
    tokens = {lm.number_of(word): words.ids[word] for word in sorted(words.units, key=len)[::-1]}
    tokens.pop(int(lm.tables.unknown), None)
    if not tokens:
        raise ZooError("The language model and the lexicon have no word in common.")
    if lost := [x for x in lm.spellings.values() if x not in tokens]:
        names = some([lm.vocabulary[number - 1] for number in lost])
        log.warning(
            "%d words of the LM are not in the lexicon, and cannot be written: %s.",
            len(lost),
            names,
        )
    return dict(sorted((token, number) for number, token in tokens.items()))
