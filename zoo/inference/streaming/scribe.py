"""From the beam of a native stream to its text: what shows, what is stable, and what stands."""

import dataclasses
from dataclasses import dataclass

from zoo.inference.batching import may_hold_speech
from zoo.inference.engines import Recognized
from zoo.inference.guidance import Guidance
from zoo.inference.options import Options
from zoo.inference.ranking import rank
from zoo.inference.speech_detection import is_invented, latest_speech
from zoo.inference.streaming.second_pass import SecondPass
from zoo.inference.streaming.tracks import Track
from zoo.inference.streaming.utterances import Label, Utterance, recognized
from zoo.inference.transcript import Passage, Transcript
from zoo.inference.words import passage_of
from zoo.models.stepping import Reach
from zoo.search import Beam
from zoo.storage.bundle import ModelSpec
from zoo.text import join_texts
from zoo.text.scripts import find_words

LIKELY_SPEECH, SURE_OF_SPEECH = 0.5, 0.99
"""From these probabilities of speech on, an utterance's text is shown, and may turn stable."""


class NativeTrack(Track):
    def __init__(self, reach: Reach, beam_size: int, rate: int, options: Options) -> None:
        super().__init__(reach.chunk, reach.after)
        self.utterance, self._rate, self._options = Utterance(0, beam_size), rate, options
        self.passages: list[Passage] = []
        self.closed = ""
        """The text of the passages."""
        self.shown: tuple[tuple[Label, ...], ...] = ()

    def transcript(self) -> Transcript:
        duration, how = self.position / self._rate, self._options
        return Transcript.of(self.passages, duration, how.language, how.n_best or 0)


@dataclass(frozen=True)
class Scribe:
    spec: ModelSpec
    guidance: Guidance
    options: Options
    beam: Beam
    second_pass: SecondPass | None

    @property
    def _rate(self) -> int:
        return self.spec.model.front_end.sample_rate

    def show(self, track: NativeTrack) -> None:
        utterance, track.is_endpoint = track.utterance, False
        if utterance.best and utterance.speech < SURE_OF_SPEECH:
            utterance.speech = max(utterance.speech, self._speech(track))
        is_sure = utterance.speech >= SURE_OF_SPEECH and not self.second_pass
        agreed = utterance.agreed if is_sure else ()
        if utterance.speech >= LIKELY_SPEECH and track.shown != (shown := (utterance.best, agreed)):
            track.shown = shown
            track.text = join_texts([track.closed, self._text(utterance.best, False)])
            track.stable = join_texts([track.closed, self._text(agreed, True)])

    def _speech(self, track: NativeTrack) -> float:
        samples = track.audio.read(track.utterance.start, track.position)
        if not may_hold_speech(samples, self._rate):
            return 0
        best = recognized(track.utterance.best, None)
        return latest_speech(best, samples, self._rate) if self.options.speech_detection else 1

    def _text(self, labels: tuple[Label, ...], may_go_on: bool) -> str:
        result = self._whole_words(labels, may_go_on)
        text = self.guidance.tokenizer_for(self.options).plain_text(result.tokens)
        return text if any(map(str.isalnum, text)) or find_words(text) else ""

    def _whole_words(self, labels: tuple[Label, ...], may_go_on: bool) -> Recognized:
        result, lexicon = recognized(labels, self.options.language), self.options.lexicon
        return lexicon.whole_words(result, may_go_on) if lexicon else result

    def close(self, track: NativeTrack) -> None:
        """Ends the track's utterance, and begins the next."""
        utterance, options = track.utterance, self.options
        samples, result = track.audio.read(utterance.start, track.position), self._winner(utterance)
        is_speech = utterance.speech >= SURE_OF_SPEECH or (
            may_hold_speech(samples, self._rate)
            and not (options.speech_detection and is_invented(result, samples, self._rate))
        )
        text = ""
        if is_speech:
            timed = dataclasses.replace(options, word_timestamps=True)
            passage = passage_of(
                result,
                samples,
                utterance.start,
                timed,
                self.spec,
                self.guidance.tokenizer_for(self.options),
            )
            if (text := passage.text) or track.is_over:
                track.passages.append(passage)
        track.text = track.stable = track.closed = join_texts([track.closed, text])
        track.utterance, track.shown = Utterance(track.position, self.beam.size), ()
        track.audio.start = max(track.position - Reach.of(self.spec.model).before, 0)
        track.is_endpoint = bool(text)

    def _winner(self, utterance: Utterance) -> Recognized:
        found, texts = utterance.leaders(self.beam.kept or self.beam.size)
        if self.second_pass and any(texts):
            found = found._replace(
                scores=self.second_pass.mixed(found.scores, utterance.states, texts)
            )
        results = [recognized(text, self.options.language) for text in texts]
        winner = rank(found, results, len(texts), self.options, self.guidance)[0].result
        if winner.tokens:
            return winner
        # Where a lexicon allows no text to end, what was stable still stands.
        return self._whole_words(utterance.agreed, True)._replace(n_best=winner.n_best)
