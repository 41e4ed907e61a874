"""The report, in Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import HELLO
from zoo.evaluation import Evaluation, score

MARKUP = "</script><img/src=x/onerror=document.title='ran'><!--"
pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    if not (chromium := shutil.which(os.environ.get("ZOO_CHROMIUM", "chromium"))):
        pytest.skip("There is no chromium on PATH, or in ZOO_CHROMIUM")
    rows = [
        {"id": f"u{n:04}", "reference": "a b c d", "text": "a b c d" if n % 2 else "a x c d"}
        | {"duration": n / 10, "tags": {"speaker": f"s{n % 7}"}}
        for n in range(2618)
    ]
    sound = {"duration": 2, "clip": {"path": str(HELLO)}}
    rows.append({"id": "short", "reference": "forty", "text": ""} | sound)
    marked = {"id": MARKUP, "reference": "a b c 5", "text": f"a {MARKUP}", "duration": 1}
    rows.append(marked | {"tags": {MARKUP: MARKUP}})
    overall = score(*([row[x] for row in rows] for x in ("reference", "text")), "none")
    Evaluation(overall, rows, 1).save(folder := tmp_path_factory.mktemp("report"), model=MARKUP)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.events = []
        for event in ("request", "pageerror"):
            page.on(event, lambda x: page.events.append(str(getattr(x, "url", x))))
        page.goto((folder / "report.html").as_uri())
        yield page


def shown(page, wanted="", kind="wrong", order="errors"):
    page.fill("#filter", wanted)
    page.select_option("#kind", kind)
    page.select_option("#order", order)
    return page.locator("#rows .id").all_text_contents()


def test_it_draws_a_screenful_and_fetches_nothing(page):
    assert len(shown(page)) == 100 and page.text_content("#count") == "100 of 1311 shown"
    page.click("#more")
    assert page.locator("#rows tr").count() == 200
    assert [x for x in page.events if not x.startswith("data:")] == [page.url]


def test_alignments_are_filtered_and_sorted(page):
    assert shown(page, order="rate")[:2] == ["short", MARKUP]
    assert shown(page, kind="all", order="seconds")[0] == "u2617"
    assert shown(page, kind="deletions") == shown(page, "FORTY") == ["short"]
    assert shown(page, "speaker: s3", order="id")[:2] == ["u0010", "u0024"]
    assert page.locator("#rows del").first.text_content() == "b"


def test_markup_stays_text(page):
    assert shown(page, "<img") == [MARKUP] and page.text_content("#rows ins") == MARKUP
    assert page.locator("img").count() == 0 and page.title() == f"Evaluation of {MARKUP}"


def test_a_sampled_error_plays(page):
    page.click("summary:has-text('truncation')")
    play = "async x => { x.muted = true; await x.play(); return x.duration }"
    assert page.locator("details[open] audio").evaluate(play) == pytest.approx(2, abs=0.2)
