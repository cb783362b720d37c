import subprocess
import sys
from itertools import islice

import pytest

from structattack.engine.data.options import ExportOptions
from structattack.engine.data.source import Source
from structattack.engine.data.treebank_edits import edit_treebank
from structattack.engine.data.writers import Provenance, open_writer

TREE = """\
# sent_id = s1
# text = Mira va al norte, 48 500
1|Mira|Mira|PROPN|_|_|2|nsubj|2:nsubj|NER=B-PER
2|va|ir|VERB|_|_|0|root|0:root|_
3-4|al|_|_|_|_|_|_|_|_
3|a|a|ADP|_|_|5|case|5:case|_
4|el|el|DET|_|_|5|det|5:det|_
4.1|va|ir|VERB|_|_|_|_|2:conj|CopyOf=2
5|norte|norte|NOUN|_|_|2|obl|4.1:obl|SpaceAfter=No
6|,|,|PUNCT|_|_|7|punct|7:punct|_
7|48 500|48 500|NUM|_|_|5|nummod|5:nummod|_

""".replace("|", "\t")


def validate(path, level):
    command = [sys.executable, "-m", "udtools.cli", "--lang", "ud", "--level", str(level), str(path)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "PASSED" in done.stderr, done.stderr


def test_syntactic_words_only(read):
    (row,) = read(TREE)
    assert (row.id, row.tokens) == ("s1", ["Mira", "va", "a", "el", "norte", ",", "48 500"])
    assert (row.heads, row.pos[0], row.relations[1]) == ([2, 0, 5, 5, 2, 7, 5], "PROPN", "root")
    assert row.tags == ["B-PER", *"OOOOOO"]
    assert read(TREE.replace("NER=B-PER", "_"))[0].tags is None
    assert read(TREE.replace("NER=", "Gold="), tags_field="Gold")[0].tags == row.tags


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2\tnsubj", "0\tnsubj", "2 roots"),
        ("2\tobl", "7\tobl", "cycle"),
        ("0\troot", "2\troot", "cycle"),
        ("2\tobl", "8\tobl", "head of word 5"),
        ("6\t,", "9\t,", "ids"),
        ("\tir\tVERB\t_\t_\t0", "\tVERB\t_\t_\t0", ":16: 9 tab-separated columns"),
    ],
)
def test_a_broken_tree_is_invalid(read, old, new, cause):
    good, bad = read(TREE + TREE.replace(old, new))
    assert good.heads
    assert cause in bad.reason


@pytest.mark.parametrize(
    ("op", "position", "text", "ids", "heads"),
    [
        ("insert", 0, "Olt Mira va al norte, 48 500", "1 2 3 4-5 4 5 5.1 6 7 8", [3, 3, 0, 6, 6, 3, 8, 6]),
        ("insert", 2, "Mira va Olt al norte, 48 500", "1 2 3 4-5 4 5 5.1 6 7 8", [2, 0, 2, 6, 6, 2, 8, 6]),
        ("insert", 3, "Mira va a Olt el norte, 48 500", "1 2 3 4 5 5.1 6 7 8", [2, 0, 6, 2, 6, 2, 8, 6]),
        ("insert", 5, "Mira va al norte Olt, 48 500", "1 2 3-4 3 4 4.1 5 6 7 8", [2, 0, 5, 5, 2, 2, 8, 5]),
        ("replace", 3, "Mira va a Olt norte, 48 500", "1 2 3 4 4.1 5 6 7", [2, 0, 5, 5, 2, 7, 5]),
        ("delete", 0, "va al norte, 48 500", "1 2-3 2 3 3.1 4 5 6", [0, 4, 4, 1, 6, 4]),
        ("delete", 1, "Mira al norte, 48 500", "1 2-3 2 3 3.1 4 5 6", [0, 4, 4, 1, 6, 4]),
        ("delete", 3, "Mira va a norte, 48 500", "1 2 3 3.1 4 5 6", [2, 0, 4, 2, 6, 4]),
        ("delete", 4, "Mira va al, 48 500", "1 2 3-4 3 4 4.1 5 6", [2, 0, 4, 2, 6, 4]),
    ],
)
def test_edits_keep_the_tree(read, op, position, text, ids, heads):
    edited = edit_treebank(read(TREE)[0], [{"op": op, "position": position, "token": "Olt"}])
    first, *lines = edited.conllu.split("\n")
    assert (first, edited.heads) == (f"# text = {text}", heads)
    assert [line.split("\t")[0] for line in lines] == ids.split()


def write_edited(sentences, path):
    written = []
    with open_writer(path, ExportOptions()) as writer:
        for sentence in sentences:
            for position in range(len(sentence.tokens)):
                lengthen = {"position": position + 1, "tag": "I-X"}
                for op, more in (("insert", {}), ("replace", {}), ("delete", {"token": ""}), ("insert", lengthen)):
                    edits = [{"op": op, "position": position, "token": sentence.tokens[0]} | more]
                    edited = edit_treebank(sentence, edits)
                    edited.id, edited.tags = str(len(written)), ["B-X"] * len(edited.tokens)
                    writer.write(edited, Provenance(0, edits=edits))
                    written.append((edited.tokens, edited.tags, edited.heads, edited.pos))
    assert [(row.tokens, row.tags, row.heads, row.pos) for row in Source([path])] == written


def test_every_edit_passes_the_ud_validator(read, tmp_path):
    write_edited(read(TREE), tmp_path / "out.conllu")
    validate(tmp_path / "out.conllu", level=2)


@pytest.mark.parametrize("name", ["ud_english_ewt", "ud_german_pud", "ud_chinese_gsdsimp"])
def test_edits_of_public_treebanks_pass_the_ud_validator(corpora, tmp_path, name):
    write_edited(islice(Source([corpora / name]), 3), tmp_path / "out.conllu")
    validate(tmp_path / "out.conllu", level=2)
