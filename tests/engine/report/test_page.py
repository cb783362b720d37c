"""The page, in headless Chromium."""

import re
import shutil

import pytest
from seqeval.metrics import f1_score

from structattack.engine import UserError, read_results
from structattack.engine.report.page import current_report, write_report
from structattack.engine.runtime.folder import read_manifest, read_summary
from tests.engine.report import made
from tests.support.sentences import make_rows

MARKUP = [
    "<script>",
    "window.ran=1",
    "</script>",
    "[bold]",
    "<img/src=x/onerror=window.ran=1>",
    "<!--",
    "{{7*7}}",
    '"&amp;',
]
SENTENCES = {
    "English": ["Mira", "said", "that", "the", "night", "train", "from", "Lisbon", "was", "late", "."],
    "Chinese": ["Mira", "说", "从", "里斯本", "开来", "的", "夜车", "晚点", "了", "。"],
}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("there is no Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards, it must have asked for nothing else, logged no error and run none of the data."""
    page, requests, errors, opened = browser.new_page(offline=True), [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))  # a request that the policy blocks is logged
    page.on("pageerror", lambda error: errors.append(str(error)))

    def open_page(path):
        assert path.stat().st_size < 5_000_000
        opened.append(path.absolute().as_uri())
        page.goto(opened[-1])
        return page

    yield open_page
    assert (requests, errors) == (opened, [])
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [None, 2, 0]
    page.close()


@pytest.fixture(scope="module")
def gold_run(tmp_path_factory):
    return made.entity_run(tmp_path_factory.mktemp("runs") / "run", [*make_rows(300), None], "fragile")


def shown(page):
    return int(page.inner_text("#shown").split()[0])


@pytest.mark.parametrize("language", SENTENCES)
@pytest.mark.parametrize("task", ["ner", "pos", "parse"])
def test_examples_are_drawn_and_text_stays_text(visit, tmp_path, task, language):
    sentences = [[*SENTENCES[language], *MARKUP, str(i)] for i in range(40)]
    if task == "ner":
        run = made.entity_run(tmp_path / "run", [{"tokens": words, "id": MARKUP[4]} for words in sentences], "fragile")
    else:
        victim = made.ANNOTATORS + {"pos": "moody_tagger", "parse": "moody_chain"}[task]
        run = made.structure_run(tmp_path / "run", sentences, victim, task)
    page, summary = visit(run / "report.html"), read_summary(run)
    assert page.inner_text("#rate .big") == f"{summary['asr']:.1%}"
    assert shown(page) == summary["examples"] > 0

    row = next(row for row in read_results(run) if row["examples"])
    example, card = row["examples"][0], page.locator("article").first
    if task == "parse":
        assert set(row["tokens"] + example["tokens"]) <= set(card.locator("svg > text").all_text_contents())
        assert card.locator(".arc").count() == len(row["tokens"] + example["tokens"])
        wrong = sum(a != b for a, b in zip(example["predicted"], example["labels"], strict=True))
        assert card.locator(".arc.below.wrong").count() == wrong > 0
    else:
        for side, sentence in (("first", row), ("last", example)):
            assert card.locator(f".cell:{side}-child .word").all_text_contents() == sentence["tokens"]
            assert card.locator(f".cell:{side}-child .tag").all_text_contents() == sentence["predicted"]
        entity_words = sum(tag != "O" for tag in row["predicted"] + example["predicted"]) if task == "ner" else 0
        assert card.locator(".entity").count() == entity_words
    new = [edit["token"] for edit in example["edits"] if edit["op"] != "delete"]
    assert card.locator(".new").all_text_contents() == new

    page.fill("[name=words]", "里斯本开来 [bold]" if language == "Chinese" else "lisbon </script>")
    assert shown(page) == summary["examples"]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_figures_search_and_filters_follow_the_rows(visit, gold_run):
    page, summary, rows = visit(gold_run / "report.html"), read_summary(gold_run), list(read_results(gold_run))[:-1]
    assert "{:.1%} to {:.1%}".format(*summary["asr_interval"]) in page.inner_text("#rate")
    assert page.locator("#statuses td:last-child").all_text_contents() == list(map(str, summary["statuses"].values()))
    assert "run.jsonl:301" in page.inner_text("#reasons")
    outputs = [
        next(
            ((it["labels"], it["predicted"]) for it in row["examples"] if it["labels"]), (row["gold"], row["predicted"])
        )
        for row in rows
    ]
    assert (
        page.inner_text("#score .big") == f"{summary['clean']['f1']:.1%} → {f1_score(*zip(*outputs, strict=True)):.1%}"
    )
    attackable = [row for row in rows if row["status"] in ("success", "resisted")]
    assert sum(map(int, page.locator("#lengths td:last-child").all_text_contents())) == len(attackable)
    assert page.inner_text("#types tr:has-text('PER') td:last-child") == str(
        sum("B-PER" in row["predicted"] for row in attackable)
    )

    examples = [(row, example) for row in rows for example in row["examples"]]
    page.click("#next")
    assert page.locator("article").count() == 20
    page.select_option("[name=kind]", "Criterion 1")
    page.select_option("[name=type]", "PER")
    assert shown(page) == sum(
        it["criterion"] == 1 and row["predicted"][it["entity"][0]] == "B-PER" for row, it in examples
    )
    word, count = page.inner_text("#words button").split()
    page.click("#words button")
    assert shown(page) == int(count) == sum(it["edits"][0]["token"] == word for _, it in examples)
    page.fill("[name=words]", "nowhere")
    assert page.locator("article").count() == 0


def test_gold_in_other_types_marks_no_tag_wrong(visit, tmp_path):
    rows = [row | {"tags": [tag[:2] + tag[2:].lower() for tag in row["tags"]]} for row in make_rows(40)]
    page = visit(made.entity_run(tmp_path / "run", rows, "fragile") / "report.html")
    assert page.locator(".tag.wrong").count() == 0 < page.locator("article").count()


def test_a_rewritten_word_is_judged_by_the_references_and_not_by_the_old_word(visit, tmp_path):
    like = made.structure_run(tmp_path / "like", [SENTENCES["English"]], made.ANNOTATORS + "moody_tagger", "pos")
    edits = [{"op": "replace", "position": 1, "token": "."}, {"op": "insert", "position": 2, "token": "Both"}]
    example = {"tokens": ["See", ".", "Both"], "edits": edits, "labels": None, "label_source": "references"}
    example |= {"predicted": ["VERB", "PUNCT", "CCONJ"], "references": [["VERB", "PUNCT", "DET"]] * 2}
    row = {"task": "pos", "status": "success", "tokens": ["See", "it"], "examples": [example]}
    row |= {"predicted": ["VERB", "PRON"], "references": [["VERB", "PRON"]] * 2}
    page = visit(write_report(made.written_run(tmp_path / "run", like, [row])))
    assert "makes 1 tag wrong" in page.inner_text("article")
    assert page.locator("article .tag.changed").all_text_contents() == ["CCONJ"]
    assert page.locator("#changes").count() == 0


def test_names_lose_their_folders_and_turn_no_text_round(visit, gold_run, tmp_path):
    options = read_manifest(gold_run)["options"]
    options["victim"] |= {"victim": "owner/model", "mask_token": "</s>"}
    options["search"] |= {"gazetteer": "private/names.tsv"}
    hub = {"kind": "hub", "name": "owner/model", "fingerprint": ""}
    row = {"status": "invalid", "reason": "\u2069\u202e", "examples": []}
    run = made.written_run(tmp_path / "run", gold_run, [row], options=options, location=hub, data={"a\u202e.txt": ""})
    text = visit(write_report(run)).inner_text("body")
    assert all(it in text for it in ("owner/model", "--mask-token </s>", "--gazetteer names.tsv", "a\\u202e.txt"))
    assert "\u202e" not in text


def test_a_run_that_attacked_nothing_says_so(visit, tmp_path):
    page = visit(made.entity_run(tmp_path / "run", make_rows(5), "blind") / "report.html")
    assert "could attack no sentence" in page.inner_text(".notice.alarm")


def test_a_run_without_a_victim(visit, gold_run, tmp_path):
    edits = [{"op": "delete", "position": 0, "token": ""}, {"op": "insert", "position": 2, "token": "c"}]
    row = {
        "status": "generated",
        "tokens": ["a", "b"],
        "examples": [{"tokens": ["b", "c"], "edits": edits, "labels": None}],
    }
    page = visit(write_report(made.written_run(tmp_path / "run", gold_run, [row], location=None, victim=None)))
    assert page.locator("#rate").count() == 0
    assert [page.inner_text(f"article .{mark}") for mark in ("gone", "new")] == ["a", "c"]


def test_a_large_run_of_large_rows_stays_under_5_mb(visit, gold_run, tmp_path):
    def row(i):
        words, tags = [f"{i}{'<' * 90}"] * 12, [f"B-{i}{'>' * 90}"] * 12
        edits = [{"op": "replace", "position": 0, "token": words[0]}]
        example = {"tokens": words, "predicted": ["O"] * 12, "labels": None, "label_source": "gold", "edits": edits}
        return {"status": "success", "id": "<" * 999, "tokens": words, "predicted": tags, "examples": [example]}

    page = visit(write_report(made.written_run(tmp_path / "run", gold_run, map(row, range(1200)))))
    assert f"holds a random {shown(page)} of the 1,200" in page.inner_text("#examples")
    assert page.evaluate("cards.at(-1).row") > 1100
    assert "The 12 commonest of 1,200." in page.inner_text("#types")


def test_a_fast_run_reads_a_sample_and_the_command_reads_all(gold_run, tmp_path, monkeypatch):
    def score(path):
        return [
            float(it)
            for it in re.search(r'([\d.]+)% <span class="muted">→</span> ([\d.]+)%', path.read_text()).groups()
        ]

    run = shutil.copytree(gold_run, tmp_path / "run", ignore=shutil.ignore_patterns("*.html"))
    monkeypatch.setattr("structattack.engine.report.page._LEAST_BYTES", read_summary(run)["bytes"] // 2)
    monkeypatch.setattr("structattack.engine.report.page._BYTES_A_SECOND", 0)
    sampled, whole = current_report(run), write_report(run, tmp_path / "all.html")
    assert 120 < int(re.search(r"random sample of (\d+) rows", sampled.read_text())[1]) < 180
    assert whole.read_bytes() == (gold_run / "report.html").read_bytes()
    assert score(sampled) == [score(whole)[0], pytest.approx(score(whole)[1], abs=3)]


def test_the_page_replaces_no_other_kind_of_file(gold_run):
    with pytest.raises(UserError, match=r"must name an \.html file"):
        write_report(gold_run, gold_run / "summary.json")
