"""Latency and revisions, on made-up updates."""

import pytest

from zoo import Update, Word
from zoo.evaluation import StreamingScore, Timeline
from zoo.evaluation.latency import Delay, Spread

SPOKEN = [Word("good", 0.5, 0.9, 1), Word("morning", 1.0, 1.6, 1), Word("all", 1.7, 2.0, 1)]
UPDATES = [
    Update("", "", 0.5, compute=0.1),
    Update("Could", "", 1.0, compute=0.1),
    Update("Good mor", "Good", 1.5, compute=0.8),
    Update("Good morning, a", "Good morn", 2.0, compute=0.1),
    Update("Good morning, awl", "Good morning", 2.5, compute=0.2),
    Update("Good morning, Al", "Good morning, Al", 3.0, compute=0.3),
    Update("Good morning, Al", "Good morning, Al", 4.0, final=True, compute=0.4),
]


def approximately(*delays):
    return [pytest.approx(Delay(*x)) for x in delays]


def test_the_first_token_counts_from_the_start_of_speech_even_if_it_is_wrong():
    assert Timeline(UPDATES).first_token(SPOKEN) == approximately((0.5, 0.1))


def test_a_right_word_counts_from_its_end_until_all_of_its_letters_are_stable():
    assert Timeline(UPDATES).stable_words(SPOKEN) == approximately((0.6, 0.8), (0.9, 0.2))


def test_the_final_latency_ends_when_the_whole_text_is_stable_and_not_with_the_audio():
    assert Timeline(UPDATES).final(SPOKEN) == approximately((1.0, 0.3))


def test_a_slow_step_delays_the_next_until_the_stream_has_caught_up():
    assert [x.wait for x in Timeline(UPDATES).events] == pytest.approx(
        [0.1, 0.1, 0.8, 0.4, 0.2, 0.3, 0.4]
    )


def test_a_revision_takes_text_back_and_growth_is_none():
    assert Timeline(UPDATES).revisions == 2
    assert Timeline([Update("a"), Update("ab"), Update("ab c"), Update("ab")]).revisions == 1


def test_words_are_paired_across_insertions_and_by_character_without_spaces():
    spoken = [Word("你", 0, 0.2, 1), Word("好", 0.2, 0.4, 1)]
    line = Timeline([Update("啊你", "啊你", 1.0), Update("啊你好。", "啊你好。", 2.0)])
    assert line.stable_words(spoken) == approximately((0.8, 0), (1.6, 0))


def test_the_spread_is_over_all_streams_and_leaves_out_those_with_no_text_or_speech():
    word = [Word("a", 0, 1, 1)]
    streams = [(Timeline([Update("a", "a", 1 + n / 10, compute=0.05)]), word) for n in range(11)]
    streams += [(Timeline([Update("", "", 2.5)]), word), (Timeline([Update("b", "b", 3.0)]), [])]
    score = StreamingScore.of(streams)
    assert score.final == score.stable_text and score.final.count == score.first_token.count == 11
    assert (score.final.algorithmic, score.final.compute) == (Spread(500, 900), Spread(50, 50))
    assert (score.final.total, score.first_token.total) == (Spread(550, 950), Spread(1550, 1950))
    assert score.real_time_factor == pytest.approx(0.55 / 22) and score.revisions == 0
    assert StreamingScore.of(streams[-2:]).final is None
