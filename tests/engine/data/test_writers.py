from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structattack.engine.data.options import ExportOptions, Scheme
from structattack.engine.data.schemes import to_iob2
from structattack.engine.data.sentence import Sentence
from structattack.engine.data.source import Source
from structattack.engine.data.writers import Provenance, open_writer
from structattack.engine.errors import UserError

WORDS = st.sampled_from(["Mira", "#", "#a", "# a", "O", "1", "_", "林", "48 500", "word", "{", "a=b"]) | st.text(
    max_size=3
)
TAGS = st.sampled_from(["O", "B-PER", "I-PER", "B-creative-work", "B"])


def write(path, rows, **options):
    with open_writer(path, ExportOptions(overwrite=True, **options)) as writer:
        for index, (tokens, tags) in enumerate(rows):
            writer.write(Sentence(tokens, tags, str(index)), Provenance(index, "a\nb"))


@given(
    st.lists(st.lists(st.tuples(WORDS, TAGS), min_size=1, max_size=4), max_size=2),
    st.sampled_from(["a.jsonl", "a.parquet", "a.conll", "a.conllu"]),
    st.sampled_from(get_args(Scheme)),
    st.booleans(),
)
def test_what_is_written_reads_back_unchanged(tmp_path, sentences, name, scheme, comments):
    rows = [(["Ana", "Olt", "went", "to", "sea"], ["B-PER", "I-PER", "O", "O", "O"])] * 2
    rows += [([word for word, _ in pairs], to_iob2([tag for _, tag in pairs])) for pairs in sentences]
    try:
        write(tmp_path / name, rows, scheme=scheme, comments=comments)
    except UserError as error:
        assert "conll" in name
        assert "cannot be written" in str(error)
    else:
        assert [(row.tokens, row.tags) for row in Source([tmp_path / name])] == rows


@pytest.mark.parametrize("name", ["a.conll", "a.conllu"])
@pytest.mark.parametrize("word", ["a\tb", "a\nb", "", " a"])
def test_a_word_that_would_break_columns_is_refused_by_name(tmp_path, name, word):
    with pytest.raises(UserError) as refusal:
        write(tmp_path / name, [(["fine"], ["O"]), ([word], ["O"])])
    assert f"row 1: {word!r}" in str(refusal.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zst"])
def test_compressed_output(tmp_path, extension):
    path = tmp_path / f"a.jsonl.{extension}"
    write(path, [(["Mira"], ["B-PER"])])
    assert not path.read_bytes().startswith(b"{")
    assert [row.tags for row in Source([path])] == [["B-PER"]]


@pytest.mark.parametrize(("name", "cause"), [("a.csv", "--format"), ("d.jsonl", "folder"), ("f/a.jsonl", "cannot be")])
def test_unusable_names(tmp_path, name, cause):
    (tmp_path / "d.jsonl").mkdir()
    (tmp_path / "f").touch()
    with pytest.raises(UserError, match=cause):
        write(tmp_path / name, [])


def test_parquet_keeps_every_row_across_row_groups(tmp_path):
    rows = [([str(i)], ["O"]) for i in range(17_000)]
    write(tmp_path / "a.parquet", rows)
    assert [(row.tokens, row.tags) for row in Source([tmp_path / "a.parquet"])] == rows
