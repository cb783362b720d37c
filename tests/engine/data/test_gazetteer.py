import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from structattack.engine.data.gazetteer import Gazetteer
from structattack.engine.errors import UserError


def read(tmp_path, content, name="names.tsv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Gazetteer(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.tsv", "\ufeff# people first\nAna Olt\tPER\r\n\nUlm\tLOC\nUlm\tLOC\n"),
        ("names.gz", gzip.compress(b"Ulm\tLOC\nAna Olt\tPER\n")),
        ("corpus.tsv", "Ana\tB-PER\nOlt\tI-PER\nleft\tO\n\nUlm\tB-LOC\n"),
        ("corpus.jsonl", '{"tokens": ["Ana", "Olt", "Ulm"], "tags": ["B-PER", "I-PER", "B-LOC"]}\n'),
    ],
)
def test_a_list_and_a_corpus_give_the_same_names(tmp_path, name, content):
    assert read(tmp_path, content, name).by_type == {"LOC": [("Ulm",)], "PER": [("Ana", "Olt")]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no names"),
        ("left\tO\n", "holds no names"),
        ("Ulm\tLOC\nAna Olt PER\n", "names.tsv:2: expected a name, a tab and a type"),
        ("Ulm\tLOC\n\tPER\n", "names.tsv:2: expected a name"),
        (b"Ulm\tLOC\nK\xf6ln\tLOC\n", "names.tsv:2: is not UTF-8"),
    ],
)
def test_bad_files_are_refused_by_line(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_a_name_of_the_sentence_is_passed_over(tmp_path):
    draws = [("LOC", 0.0, ["Bonn", "x"]), ("LOC", 0.0, ["Bonner"]), ("LOC", 0.9, ["ulm", "Bonn"]), ("PER", 0.0, ["x"])]
    assert read(tmp_path, "Bonn\tLOC\nUlm\tLOC\n").names(draws) == [("Ulm",), ("Bonn",), None, None]


def test_chinese_names_are_split_as_the_sentence_is(tmp_path):
    names = read(tmp_path, "北京\tB-LOC\n市\tI-LOC\n").names
    draws = [("LOC", 0.0, words) for words in (["在", "上海"], ["在", "上", "海"], ["在", "北", "京", "市"])]
    assert names(draws) == [("北京", "市"), ("北", "京", "市"), None]


def test_a_listed_chinese_name_is_split_only_where_the_sentence_is(tmp_path):
    draws = [("ORG", 0.0, words) for words in (["在", "上海"], ["在", "上", "海"])]
    assert read(tmp_path, "3M公司\tORG\n").names(draws) == [("3M", "公司"), ("3M", "公", "司")]


def test_parquet_is_never_taken_for_a_list(tmp_path):
    for count in range(1, 40):  # some of these files have one tab before their first newline
        rows = [{"tokens": [f"Ana{i}", "left"], "tags": ["B-PER", "O"]} for i in range(count)]
        pq.write_table(pa.Table.from_pylist(rows), tmp_path / "names.parquet")
        assert len(Gazetteer(tmp_path / "names.parquet").by_type["PER"]) == count
