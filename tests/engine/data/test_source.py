import bz2
import gzip
import hashlib
import lzma
import os
import pickle
import tracemalloc

import orjson
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from structattack.engine.data import framing
from structattack.engine.data.sentence import MAX_ROW_BYTES, Invalid, Sentence
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError

LINES = b"".join(b'{"id": %d, "tokens": ["Mira", "left"]}\n' % i for i in range(1000))
COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}
CORPORA = {
    "wnut17": [1009, 1287, 3394],
    "wikigold": [1696],
    "uner_english_ewt": [2001, 2077],
    "uner_chinese_gsdsimp": [500, 500, 3997],
    "ud_english_ewt": [2001, 2077, 12544],
    "ud_chinese_gsdsimp": [500, 500],
    "ud_german_pud": [1000],
}


@pytest.mark.parametrize("name", CORPORA)
def test_public_corpora_read_with_no_option(corpora, name):
    files = [list(Source([path])) for path in Source([corpora / name]).files]
    assert list(map(len, files)) == CORPORA[name]
    assert all(row.heads if name.startswith("ud_") else row.tags for rows in files for row in rows)


@pytest.mark.parametrize("extension", COMPRESS)
def test_compressed_files(source, read, extension, monkeypatch):
    monkeypatch.setattr(framing, "BLOCK_BYTES", 5000)
    packed = COMPRESS[extension](LINES)
    assert [row.id for row in read(packed * 2, f"data.jsonl.{extension}")] == [*range(1000)] * 2
    with pytest.raises(UserError, match="cut short"):
        read(packed + packed[:-20], f"data.jsonl.{extension}")


def test_damage_is_never_taken_for_the_end(source):
    opened = source(gzip.compress(LINES * 3)[:-20])
    for _ in range(2):
        with pytest.raises(UserError, match="cut short"):
            opened.take(1, 1)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "a.jsonl", "empty.*tokens"),
        ("\ufeff \n\n", "a.txt", "empty"),
        ('{"body": "a"}', "a.jsonl", "no known field.*body.*tokens"),
        ('[\n{"text": "a"}\n]', "a.json", "JSON array"),
        ('{\n "text": "a"\n}', "a.json", "several lines"),
        ("Mira left\nÖst".encode("latin-1"), "a.txt", "a.txt:2: .*not UTF-8"),
        ("Mira left".encode("utf-16"), "a.txt", "not UTF-8"),
        ("Mira left".encode("utf-16-le"), "a.txt", "not UTF-8"),
        ("id,text\n1,Mira left", "a.csv", "convert it"),
        ("Mira left", "a.parquet", "as Parquet"),
    ],
)
def test_files_that_are_refused(source, content, name, cause):
    with pytest.raises(UserError, match=cause):
        source(content, name)


def test_missing_and_irregular_files(tmp_path):
    with pytest.raises(UserError, match="no such file"):
        Source([tmp_path / "*.jsonl"])
    with pytest.raises(UserError, match="no data files"):
        Source([tmp_path])
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="not a regular file"):
        Source([tmp_path / "pipe"])


def test_a_late_bad_byte_spoils_one_row(read):
    rows = read(LINES + b'{"text": "\xd6"}\n' + LINES)
    assert [row.reason.split(":", 1)[1][:27] for row in rows if isinstance(row, Invalid)] == [
        "1001: the text is not UTF-8"
    ]


def test_folders_and_globs(tmp_path):
    for name in ("b[1].jsonl", "a/z.jsonl", "README.md", ".hidden", "run/manifest.json", "run/results/0.jsonl"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(LINES)
    files = [tmp_path / "a/z.jsonl", tmp_path / "b[1].jsonl"]
    assert Source([files[1], tmp_path / "a/*.jsonl", files[0]]).files == files[::-1]
    with Source([tmp_path]) as opened:
        assert opened.fingerprint() == dict.fromkeys(map(str, files), hashlib.sha256(LINES).hexdigest())
        assert "and 1 more: JSONL" in opened.notes[0]
        assert "passed over" in opened.notes[1]
        chunks = iter(lambda: opened.take(600, 1 << 30), None)
        assert [(chunk.start, len(chunk)) for chunk in chunks] == [(0, 600), (600, 400), (1000, 600), (1600, 400)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_fraction_follows_the_rows(source, pack):
    opened = source(pack(LINES))
    assert opened.fraction == 0
    opened.skip(250)
    assert opened.fraction == pytest.approx(0.25, abs=0.01)
    assert 900 < opened.take(1000, 1000).size <= 1001
    assert len(opened.take(1000, 1)) == 1
    opened.take(1000, 1 << 20)
    assert (opened.fraction, opened.take(1, 1)) == (1.0, None)


@pytest.mark.parametrize(
    ("good", "piece", "end"),
    [
        (b'{"text": "a"}\n', "林".encode(), b"\n"),
        (b"a\tO\n\n", b"x" * 59 + b"\tO\n", b"\n"),
        (b"a b c\n", b" ", b"a\n"),
    ],
)
def test_an_overlong_row_is_invalid_and_never_held(tmp_path, good, piece, end):
    middle = piece * (40 * MAX_ROW_BYTES // len(piece)) + end
    (tmp_path / "data").write_bytes(good * 30 + middle + good)
    tracemalloc.start()
    rows = list(Source([tmp_path / "data"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [type(row) for row in rows] == [Sentence] * 30 + [Invalid, Sentence]
    assert "over the limit" in rows[30].reason
    assert rows[31].line == (good * 30 + middle).count(b"\n") + 1
    assert peak < 25 * MAX_ROW_BYTES


HEADS = {
    "jsonl": b'{"text": "a", "spans": [[0, 1, "X"]]}\n' * 900,
    "text": b"a b c\n" * 6000,
    "conll": (b"a" * 200 + b"\tO\n\n") * 200,
    "conllu": (b"1\t" + b"a" * 200 + b"\t_\tX\t_\t_\t0\troot\t_\tNER=O\n\n") * 200,
}
PIECES = [
    b"\n",
    b"\n",
    b"\n\n",
    b"\r\n",
    b"\r",
    b"\t",
    b" ",
    b"# c",
    b"a",
    b"\xff",
    "林".encode(),
    b"\tO\n",
    b"\tB-X",
    b"{",
]
PIECES += [b'{"text": "a b"}', b"1\ta\t_\t_\t_\t_\t0\troot\t_\t_\n", b"2-3\t", b"\0"]


def plain_lines(content, format):
    """The first line of each row, found the slow way."""
    lines = content.replace(b"\r\r\n", b"\n").splitlines()
    blocks, comment = [], {"conll": b"# c", "conllu": b"#"}.get(format)
    for number, line in enumerate(lines, 1):
        if line.strip():
            if not comment or number == 1 or not lines[number - 2].strip():
                blocks.append([number, False])
            blocks[-1][1] |= not (comment and line.startswith(comment))
    return [number for number, has_words in blocks if has_words]


@given(st.sampled_from(list(HEADS)), st.lists(st.sampled_from(PIECES), max_size=40), st.integers(1, 60), st.data())
def test_no_row_is_dropped_however_the_input_is_cut(source, monkeypatch, format, pieces, shift, data):
    head = HEADS[format]
    content = head + b"".join(pieces)
    expected, known = plain_lines(content, format), len(plain_lines(head, format))
    found = []
    for block in (1 << 20, len(head) + shift):
        monkeypatch.setattr(framing, "BLOCK_BYTES", block)
        opened, rows, lines = source(content, format=format), [], []
        opened.skip(known)
        while chunk := opened.take(data.draw(st.integers(1, 5)), data.draw(st.integers(1, 50))):
            assert chunk.start == known + len(rows)
            cut = data.draw(st.integers(0, len(chunk)))
            chunk = pickle.loads(pickle.dumps(chunk))
            rows += [*chunk.slice(0, cut).rows(), *chunk.slice(cut, len(chunk)).rows()]
            lines += chunk.bounds[:, 2].tolist()
        assert lines == expected[known:]
        assert len(rows) == len(lines)
        found.append(orjson.dumps(rows))
    assert found[0] == found[1]


@given(st.lists(st.sampled_from(PIECES), max_size=20), st.sampled_from(["a.txt", "a.conll", "a.conllu", "a.jsonl"]))
def test_any_head_is_read_or_refused(source, pieces, name):
    try:
        opened = source(b"".join(pieces), name)
    except UserError as error:
        assert name in str(error)
    else:
        assert all(row.reason if isinstance(row, Invalid) else row.tokens for row in opened)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 4) | st.sampled_from(["O", "B-X", "a", "a b", "", "林舟"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["start", "end", "label", "text"]), inner)
    ),
    max_leaves=8,
)


@given(
    st.lists(st.dictionaries(st.sampled_from(["tokens", "text", "ner_tags", "spans", "id", "pos"]), VALUES), max_size=4)
)
def test_any_record_gives_a_whole_row(source, records):
    opened = source(HEADS["jsonl"] + b"\n".join(map(orjson.dumps, records)), tag_names="O,B-X")
    opened.skip(900)
    for row, _ in zip(opened, records, strict=True):
        assert isinstance(row, Invalid) or len(row.tags or row.tokens) == len(row.tokens) > 0
