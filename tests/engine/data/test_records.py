import datetime
import json
import pickle

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from structattack.engine.data.options import ReadOptions
from structattack.engine.data.records import as_row
from structattack.engine.data.sentence import Invalid, Sentence
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError

GOOD = {"id": "s1", "tokens": ["Mira", "left"], "ner_tags": ["B-PER", "O"]}
TEXT = "Mira Olt left Brask."
TAGS = ["B-PER", "I-PER", "O", "O", "O"]


def jsonl(*records):
    return "".join((record if isinstance(record, str) else json.dumps(record)) + "\n" for record in records)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"tokens": ["a"', "broken JSON"),
        ({"tokens": list("abcd"), "ner_tags": ["O"] * 3}, "4 tokens but 3 tags"),
        ({"tokens": ["a"], "text": "a", "ner_tags": []}, "1 tokens but 0 tags"),
        ("[]", "not an object"),
        ("null", "not an object"),
        ({"tokens": []}, "no words"),
        ({"tokens": ["a", 3]}, "word 2 of tokens is 3"),
        ({"tokens": "a b"}, "not a list of words"),
        ({"tokens": ["a"], "ner_tags": [None]}, "not an entity tag"),
        ({"tokens": ["\ud83d"]}, "surrogate"),
        ({"tokens": ["a"] * 2001}, "limit of 2,000"),
        ({"body": "a"}, "no known field"),
        pytest.param("[" * 5000, "broken JSON", id="deep"),
    ],
)
def test_a_bad_row_is_invalid_alone(read, line, cause):
    rows = read(jsonl(*[GOOD] * 6, line, GOOD), "data.JSONL")
    reason = rows.pop(6).reason
    assert "data.JSONL:7: " in reason
    assert cause in reason
    assert [(row.id, row.tokens, row.tags) for row in rows] == [tuple(GOOD.values())] * 7


def test_odd_but_valid_rows(read):
    words = ["Mira", "\u200b", "", "[MASK]", "a\u2028b", "x" * 300]
    rows = read(jsonl({"Tokens": words, "id": 2**70, "score": float("nan")}, {"id": 2**70, "words": ["?", "!"]}))
    assert [(row.tokens, row.id) for row in rows] == [(words, str(2**70)), (["?", "!"], str(2**70))]


def test_integer_tags_need_names(source, read):
    content = jsonl(*({"tokens": ["Mira", "left"], "ner_tags": tags} for tags in ([1, 0], [-100, 0], [True, 0])))
    opened = source(content)
    assert "--tag-names" in opened.notes[0]
    assert [row.tags for row in opened] == [None] * 3
    named, ignored, boolean = read(content, tag_names="O,B-PER")
    assert named.tags == ["B-PER", "O"]
    assert "-100 of word 1 is no index" in ignored.reason
    assert isinstance(boolean, Invalid)


@pytest.mark.parametrize(
    "gold",
    [
        {"label": [[0, 9, "PER"]]},
        {"entities": [{"id": 1, "start_offset": 0, "end_offset": 8, "label": "PER"}], "relations": []},
        {"spans": [{"start": 0, "end": 8, "label": "PER", "text": "Mira Olt"}], "answer": "accept"},
        {"label": [{"start": 0, "end": 8, "labels": ["PER"]}]},
        {"label": "news", "spans": [[0, 8, "PER"], [0, 8, "PER"]]},
        {"tokens": ["Mira", "Olt", "left", "Brask", "."], "spans": [[0, 8, "PER"]]},
        {"tokens": [{"text": word} for word in ["Mira", "Olt", "left", "Brask", "."]], "spans": [[0, 8, "PER"]]},
    ],
)
def test_character_spans(read, gold):
    (row,) = read(jsonl({"text": TEXT, **gold}))
    assert (row.tags, row.text) == (TAGS, TEXT)
    assert [TEXT[a:b] for a, b in row.offsets] == row.tokens == ["Mira", "Olt", "left", "Brask", "."]


def test_no_spans_is_gold_but_a_rejection_is_not(read):
    rows = read(jsonl({"text": TEXT, "spans": []}, {"text": TEXT, "spans": [[0, 4, "LOC"]], "answer": "reject"}))
    assert [row.tags for row in rows] == [["O"] * 5, None]


@pytest.mark.parametrize(
    ("text", "items", "cause"),
    [
        (TEXT, [[0, 8, "PER"], [5, 13, "ORG"]], "overlap"),
        (TEXT, [[0, 7, "PER"]], "cuts the word 'Olt'"),
        (TEXT, [[14, 99, "LOC"]], "outside"),
        (TEXT, [[0, 8, "PER"], {"from": 1}], "unknown span layout"),
        ("🚀 Orvane ships", [{"start": 3, "end": 9, "label": "ORG", "text": "Orvane"}], "not its quote 'Orvane'"),
        ("🚀 Orvane ships", [[3, 9, "ORG"]], "UTF-16"),
    ],
)
def test_wrong_spans_are_named(read, text, items, cause):
    (row,) = read(jsonl({"id": 5, "text": text, "spans": items}))
    assert cause in row.reason
    assert row.id == 5


def test_a_span_splits_a_name_from_its_particle(read):
    (row,) = read(jsonl({"text": "서울에 갔다", "label": [[0, 2, "LOC"]]}))
    assert (row.tokens, row.tags) == (["서울", "에", "갔다"], ["B-LOC", "O", "O"])


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"entities": [{"from": 0, "to": 8}], "label": []}, "unknown layout"),
        ({"label": ["positive"]}, "not entity tags"),
        ({"label": 1}, "not a list"),
        ({"ner_tags": []}, "is empty"),
    ],
)
def test_what_is_not_understood_is_never_all_o(source, fields, note):
    opened = source(jsonl({"text": TEXT, **fields}))
    assert note in opened.notes[0]
    assert [row.tags for row in opened] == [None]


def test_tags_beside_a_text(read):
    rows = read(jsonl({"text": "Mira left.", "tags": ["B-PER", "O"]}, {"text": "在X2", "tags": ["O", "B-M", "I-M"]}))
    assert [row.tokens for row in rows] == [["Mira", "left."], ["在", "X", "2"]]


def test_fields_by_option(read):
    content = jsonl({"key": [1], "w": ["Mira"], "y": ["S-PER"], "text": "other"})
    (row,) = read(content, tokens_field="w", tags_field="y", id_field="key")
    assert (row.id, row.tokens, row.tags) == ([1], ["Mira"], ["B-PER"])
    with pytest.raises(UserError, match=r"no field 'z' for --tags-field; its fields are: key, w"):
        read(content, tags_field="z")


def test_parquet_with_its_own_label_names(tmp_path):
    features = {"ner_tags": {"feature": {"names": ["B-PER", "O"], "_type": "ClassLabel"}, "_type": "List"}}
    table = pa.table(
        {
            "id": [datetime.date(2020, 1, 2), None, None] * 1000,
            "tokens": [["Mira", "left"], None, ["a"]] * 1000,
            "ner_tags": [[0, 1], [], [-100]] * 1000,
        },
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    pq.write_table(table, tmp_path / "part", row_group_size=700)
    opened = Source([tmp_path / "part"])
    opened.skip(2046)
    chunk = opened.take(6, 1 << 20).slice(0, 3)
    assert len(pickle.dumps(chunk)) < 3000
    good, null, ignored = pickle.loads(pickle.dumps(chunk)).rows()
    assert (good.id, good.tags, good.line) == ("2020-01-02", ["B-PER", "O"], 2047)
    assert "part:2048: tokens is None" in null.reason
    assert "-100" in ignored.reason
    assert next(iter(Source([tmp_path / "part"], ReadOptions(tag_names="O,B-X")))).tags == ["O", "B-X"]


@pytest.mark.parametrize(
    "item",
    [
        "Mira left",
        ("Mira", "left"),
        np.array(["Mira", "left"]),
        {"tokens": np.array(["Mira", "left"]), "id": np.int64(3), "label": 1},
        Sentence(["Mira", "left"]),
    ],
)
def test_as_row(item):
    row = as_row(item, 4)
    assert (row.tokens, row.tags, row.place) == (["Mira", "left"], None, "<input>:4")
    assert orjson.dumps(row)


@pytest.mark.parametrize("item", [None, 3, b"a", "", [], ["\ud800"], {}, Sentence(["a"], ["O", "O"])])
def test_as_row_never_raises(item):
    assert as_row(item, 4).reason.startswith("<input>:4: ")


def test_as_row_leaves_its_item_alone():
    item = Sentence(["Mira"], ["S-PER"])
    assert (as_row(item, 1).tags, item.tags, item.file) == (["B-PER"], ["S-PER"], "")
