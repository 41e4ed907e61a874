"""From a caller's LM, hotwords and lexicon to the guides of a search, kept on the devices."""

import copy
import dataclasses
import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from zoo.errors import ZooError, some, unknown
from zoo.files import as_path, is_remote
from zoo.inference.language_models import Lm, load_lm
from zoo.inference.options import Options
from zoo.inference.search_options import NO_LM, WEIGHTS
from zoo.inference.word_lists import Lexicon, Writer, phrases_of
from zoo.lm import NeuralScorer, NgramLm, ngram_guide
from zoo.lm.fusion import reweighted
from zoo.search import (
    Beam,
    Guide,
    Guides,
    Hotwords,
    InternalLm,
    LengthBonus,
    Phrases,
    Pieces,
    Pronounced,
    Pronunciations,
    ScorerGuide,
    Spelled,
)
from zoo.storage.bundle import Bundle, ModelSpec
from zoo.text import PhonemeTokenizer, Tokenizer
from zoo.text.hotwords import as_hotwords, is_list_of_lists

log = logging.getLogger(__name__)
CANDIDATES, HOTWORD_CANDIDATES, LEXICON_CANDIDATES = 16, 32, 64
RECALLED_TEXTS = 4096


class Steering(NamedTuple):
    """What a batch's search takes."""

    beam: Beam
    guide: Guide | None
    roots: Int[np.ndarray, " B"]
    """Of each row's hotwords."""


class Guidance:
    def __init__(self, bundle: Bundle, place: Callable[[Any], Any]) -> None:
        """The bundle's weights are on the devices already."""
        self._bundle, self._place, self._reported = bundle, place, set[str]()
        self._rescored: dict[Lm, dict[str, float]] = {}
        self._read = functools.lru_cache(4)(lambda read, name, stamp: read(name))
        self._kept = functools.lru_cache(8)(lambda make, *inputs: make(*inputs))
        self._phrases = functools.lru_cache(2)(self._compile_phrases)
        self._hotwords = functools.lru_cache(2)(lambda lists: place(Hotwords.of(lists)))

    @functools.cached_property
    def writer(self) -> Writer:
        return Writer.of(self._bundle.spec, self._bundle.tokenizer)

    def for_spec(self, spec: ModelSpec) -> "Guidance":
        """For the same model with fewer heads. The two share what they have read and built."""
        other = copy.copy(self)
        other._bundle = self._bundle._replace(spec=spec)
        return other

    def prepare_each(
        self, options: dict[str, Any], weights: Sequence[Mapping[str, float]], count: int
    ) -> Iterator[Options]:
        """For one recording after another. The language and the hotwords may be listed for each."""
        languages, hotwords = options.get("language"), options.get("hotwords")
        lists = hotwords if is_list_of_lists(hotwords) else None
        for name, values in ("languages", languages), ("lists of hotwords", lists):
            if isinstance(values, list | tuple) and len(values) != count:
                raise ZooError(f"There are {count} recordings, but {len(values)} {name}.")
        shared = {} if lists else (as_hotwords(hotwords) or None) if hotwords is not None else None
        options = options | {"language": None, "hotwords": shared}
        for changes in filter(None, weights):
            for name in changes.keys() - WEIGHTS:
                raise unknown("weight", name, WEIGHTS)
            if (size := self.prepare(options | dict(changes)).beam_size) != 1:
                options["beam_size"] = size  # All get it, so that only the weights differ.
        codes = languages if isinstance(languages, list) else [languages]
        fitted = {x: self.prepare(options | {"language": x}) for x in dict.fromkeys(codes)}
        each = map(fitted.__getitem__, itertools.cycle(codes))
        return map(self._with_hotwords, each, lists) if lists else each

    def prepare(self, options: dict[str, Any]) -> Options:
        """Checks the options, fills in the model's defaults, and reads the files that they name."""
        if options.get("lm") is None:
            options = options | {"lm": self._bundle.lm}
        elif options["lm"] in NO_LM:
            options = options | {"lm": None, "length_bonus": options.get("length_bonus") or 0.0}
        fitted = Options(**options).fitted_to(self._bundle.spec)
        lm, rescore_lm = (self._lm(x) for x in (fitted.lm, fitted.rescore_lm))
        lexicon = (
            fitted.lexicon if fitted.lexicon is None else self._file(self._lexicon, fitted.lexicon)
        )
        fitted = dataclasses.replace(fitted, lm=lm, rescore_lm=rescore_lm, lexicon=lexicon)
        if lm is not None:
            self._kept(self._lm_guide, lm, lexicon)
        return fitted if fitted.hotwords is None else self._with_hotwords(fitted, fitted.hotwords)

    def _with_hotwords(self, options: Options, hotwords: Any) -> Options:
        if isinstance(self._bundle.tokenizer, PhonemeTokenizer) and options.lexicon is None:
            raise ZooError("A phoneme model needs a lexicon to follow hotwords.")
        weights, lexicon = tuple(as_hotwords(hotwords or ()).items()), options.lexicon
        return dataclasses.replace(options, hotwords=self._phrases(weights, lexicon))

    def steer(self, options: Sequence[Options], rows: int) -> Steering:
        """The options differ in language and hotwords alone."""
        how: Any = options[0]
        lm, lexicon, roots = how.lm, how.lexicon, np.zeros(rows, np.int32)
        of_tokens, of_words = list[Guide](), list[Guide]()
        if isinstance(lm, NgramLm):
            guide = reweighted(
                self._kept(self._lm_guide, lm, lexicon), how.lm_weight, how.length_bonus
            )
            (of_tokens if lm.units == "subwords" else of_words).append(guide)
        elif lm is not None or how.length_bonus:
            of_tokens.append(LengthBonus(np.float32(how.length_bonus)))
        if lm is not None and not isinstance(lm, NgramLm):
            of_tokens.append(
                self._kept(self._lm_guide, lm, lexicon).replace(weight=np.float32(how.lm_weight))
            )
        if how.internal_lm_weight:
            of_tokens.append(self._internal_lm(how.internal_lm_weight))
        if how.hotwords is not None:
            lists = tuple(dict.fromkeys(x.hotwords for x in options))
            reader = self._hotwords(lists)
            roots[: len(options)] = np.asarray(reader.roots)[
                [lists.index(x.hotwords) for x in options]
            ]
            reader = reader.replace(roots=None, weight=np.float32(how.hotword_weight))
            of_words.append(Spelled(self._kept(self._pieces, lexicon), reader))
        if lexicon is not None:
            table = self._kept(self._table, lexicon)
            if isinstance(table, Pronunciations):
                of_words = [Pronounced(table, Guides(tuple(of_words)))]
            else:
                of_words.append(Spelled(self._kept(self._pieces, lexicon), table))
        guides = (*of_tokens, *of_words)
        count = (
            LEXICON_CANDIDATES if lexicon else HOTWORD_CANDIDATES if how.hotwords else CANDIDATES
        )
        ranks_anew = how.n_best or how.rescore_lm or how.length_norm != "none"
        beam = Beam(how.beam_size, how.beam_size if ranks_anew else 1, how.merge, count)
        return Steering(beam, Guides(guides) if guides else None, roots)

    def rescore(self, lm: Lm, texts: Sequence[str]) -> Float[np.ndarray, " N"]:
        """Recalls recent texts, which come again with each weight that is tried."""
        known = self._rescored.get(lm, {})
        new = list(dict.fromkeys(text for text in texts if text not in known))
        known = known | dict(zip(new, lm.score(new).tolist(), strict=True))
        self._rescored = {lm: dict(list(known.items())[-RECALLED_TEXTS:])}
        return np.array([known[text] for text in texts])

    def tokenizer_for(self, options: Options) -> Tokenizer:
        """Of the results, which a lexicon turns from phones into words."""
        return options.lexicon.writer.tokenizer if options.lexicon else self._bundle.tokenizer

    def _file(self, read: Callable[[str], Any], name: Any) -> Any:
        """Reads it again only when it has changed."""
        if not isinstance(name, str | os.PathLike) and not hasattr(name, "is_file"):
            raise ZooError(
                f"An LM or a lexicon is given by its path, not as {type(name).__name__}."
            )
        path = as_path(name).expanduser()
        parts = [] if is_remote(path) or not path.exists() else [path, *path.glob("*")]
        stamp = tuple((str(x.resolve()), x.stat().st_mtime_ns, x.stat().st_size) for x in parts)
        return self._read(read, str(name), stamp)

    def _lm(self, given: Any) -> Lm | None:
        lm = given if isinstance(given, Lm | None) else self._file(load_lm, given)
        return (
            self._kept(NgramLm.cutting, lm, self.writer.subwords) if isinstance(lm, NgramLm) else lm
        )

    def _lexicon(self, path: str) -> Lexicon:
        return Lexicon.read(path, self.writer)

    def _writer_for(self, lexicon: Lexicon | None) -> Writer:
        return lexicon.writer if lexicon else self.writer

    def _table(self, lexicon: Lexicon) -> Any:
        return self._place(lexicon.table)

    def _pieces(self, lexicon: Lexicon | None) -> Pieces:
        return self._place(Pieces.of(self._writer_for(lexicon).pieces))

    def _compile_phrases(
        self, weights: tuple[tuple[str, float], ...], lexicon: Lexicon | None
    ) -> Phrases:
        phrases, unusable = phrases_of(dict(weights), self._writer_for(lexicon), lexicon)
        if new := [repr(x) for x in unusable if x not in self._reported]:
            self._reported.update(unusable)
            where = (
                "are not in the lexicon"
                if lexicon
                else "have characters that the model never writes"
            )
            log.warning("These hotwords %s, and do nothing: %s.", where, some(new, 20))
        return phrases

    def _lm_guide(self, lm: Lm, lexicon: Lexicon | None) -> Guide:
        tokenizer = self._bundle.tokenizer
        if not isinstance(lm, NgramLm):
            if not lm.can_step or lm.tokenizer.stored != tokenizer.stored:
                raise ZooError(
                    "A neural LM joins the search only if it reads forward over this model's own "
                    "tokens (zoo train lm/lstm --init MODEL). Give any other as --rescore-lm."
                )
            scorer = NeuralScorer(lm.model, lm.variables)
            return self._place(ScorerGuide(scorer, np.float32(0), tokenizer.size))
        writer = self.writer if lm.units == "subwords" else self._writer_for(lexicon)
        is_of_words = lm.units != "subwords" and len(lm.vocabulary) > tokenizer.size + 10
        if isinstance(writer.tokenizer, PhonemeTokenizer) and (
            is_of_words or lm.units == "characters"
        ):
            raise ZooError("A phoneme model needs a lexicon to use an LM of words or characters.")
        return self._place(ngram_guide(lm, writer.pieces, 0))

    def _internal_lm(self, weight: float) -> Guide:
        spec, _, variables, *_ = self._bundle
        head: Any = spec.model.transducer
        scorer = InternalLm(
            head, {"params": variables["params"]["transducer"]}, spec.model.compute_dtype
        )
        return ScorerGuide(scorer, np.float32(-weight), head.blank, "internal_lm")
