import pytest

from structattack.engine.data.sentence import Invalid
from structattack.engine.errors import UserError

CLEAN = "Mira\tB-PER\nleft\tO\n\nTo\tO\nBrask\tB-LOC\n\n"
ROWS = [(["Mira", "left"], ["B-PER", "O"]), (["To", "Brask"], ["O", "B-LOC"])]


def pairs(rows):
    return [(row.tokens, row.tags) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n\n", "\n\t\n"),
        CLEAN.replace("\n\n", "\n \n\n\u3000\n"),
        CLEAN.replace("\n\n", "\n\n\ufeff"),
        CLEAN.replace("\t", " "),
        CLEAN.replace("\t", "   "),
        CLEAN.replace("\t", " \t"),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace("B-", "I-"),
        CLEAN.replace("B-", "U-"),
        "-DOCSTART-\tO\n\n" + CLEAN,
        "-DOCSTART- -X- -X- O\n" + CLEAN + "-DOCSTART-",
        CLEAN.replace("\n\n", "\n-DOCSTART-\tO\n"),
        "# a licence\n# in two lines\n\n" + CLEAN + "# the end\n",
        "token\tner_tag\n" + CLEAN,
        "B-PER\tMira\nO\tleft\n\nO\tTo\nB-LOC\tBrask\n",
        "Mira NNP B-NP B-PER\nleft VBD B-VP O\n\nTo TO B-PP O\nBrask NNP B-NP B-LOC\n",
        "1\tMira\tB-PER\t-\tana\n2\tleft\tO\t-\t-\n\n1\tTo\tO\t-\t-\n2\tBrask\tB-LOC\t-\tana\n",
        "# id 7\tdomain=en\nMira _ _ B-PER\nleft _ _ O\n\n# id 8\tdomain=en\nTo _ _ O\nBrask _ _ B-LOC\n",
    ],
)
def test_the_same_rows_as_the_clean_file(read, content):
    assert pairs(read(content)) == ROWS


@pytest.mark.parametrize("separator", ["\t", " "])
def test_hash_words_are_not_comments(read, separator):
    lines = [f"#harborfest{separator}B-EVENT", f"#{separator}O"]
    for at in range(3):
        (row,) = read("\n".join([*lines[:at], "# sent_id = 4", *lines[at:]]))
        assert (row.tokens, row.tags, row.id) == (["#harborfest", "#"], ["B-EVENT", "O"], None if at else "4")


def test_columns_are_reported(source):
    opened = source("Mira NNP B-NP B-PER\nleft VBD B-VP O\n")
    assert "words in column 1 of 4, gold in column 4" in opened.notes[0]
    assert next(iter(opened)).pos == ["NNP", "VBD"]


def test_two_tag_columns_need_an_option(read):
    content = "Brask\tB-ORG\tB-LOC\nUnited\tI-ORG\tO\n"
    with pytest.raises(UserError, match=r"columns 2 and 3 .* --tag-column"):
        read(content)
    assert read(content, tag_column=2)[0].tags == ["B-ORG", "I-ORG"]
    assert read(content, tag_column=-1)[0].tags == ["B-LOC", "O"]
    assert read(content, ignore_gold=True)[0].tags is None
    with pytest.raises(UserError, match="1 to 3"):
        read(content, tag_column=0)


def test_pos_tags_are_opaque(source):
    labels = ["INTJ", "SCONJ", "SYM", "-LRB-", "PRP$"]
    opened = source("".join(f"w{i}\t{label}\n" for i, label in enumerate(labels)))
    (row,) = opened
    assert (row.tags, row.pos) == (None, labels)
    assert "not entity tags" in opened.notes[0]


@pytest.mark.parametrize(
    ("content", "hint", "options"),
    [
        ("Mira\t1\nleft\t0\n", "--tag-names", {"tag_names": "O,B-PER"}),
        ("Mira\tPER\nleft\tO\n", "--bare-types", {"bare_types": True}),
    ],
)
def test_tags_that_need_an_option(source, read, content, hint, options):
    content = f"{content}\n{content}"
    opened = source(content)
    assert hint in opened.notes[0]
    assert [row.tags for row in opened] == [None, None]
    assert read(content, **options)[1].tags == ["B-PER", "O"]


def test_merged_types_stay_separate_entities(read):
    (row,) = read("a\tI-person\nb\tI-group\nc\tI-product\n", type_map="person=PER, group=PER,product=O")
    assert row.tags == ["B-PER", "B-PER", "O"]
    with pytest.raises(UserError, match="--type-map"):
        read(CLEAN, type_map="person:PER")


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("a\tO\nb\n", ":8: 1 columns"),
        ("a\tO\n#tag\n", ":8: 1 columns"),
        ("a\tO\tO\nO\n", ":7: 3 columns"),
        ("a\tO\nb\tXYZ\n", ":7: tag 'XYZ' of word 2"),
        ("a\tO\n" * 2001, ":7: 2,001 words"),
    ],
)
def test_a_bad_sentence_is_invalid_alone(read, lines, reason):
    rows = read(CLEAN + lines + "\n" + CLEAN)
    assert reason in rows.pop(2).reason
    assert pairs(rows) == ROWS * 2


def test_a_missing_break_shows_in_numbered_words(read):
    sentence = "".join(f"{i}\tw{i}\tO\n" for i in range(1, 9))
    assert [isinstance(row, Invalid) for row in read(sentence + "\n" + sentence * 2)] == [False, True]


@pytest.mark.parametrize(
    "content",
    ["Plan B", "I left\nI came\n", "O gato dorme\nO cão ladra\n", "Call IBM\nVisit NASA\n", "你好。\n再见。\n"],
)
def test_short_prose_is_not_columns(source, content):
    assert source(content).formats == ["text"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("\t", ","), "commas"),
        ('"Mira"\t"B-PER"\n"left"\t"O"\n', "quotes"),
        ("1\tMira left Brask.\n2\tShe came back.\n", "phrases"),
        ("B-PER\nO\n\nO\nB-LOC\n", "no words"),
    ],
)
def test_tables_that_would_be_misread_are_refused(source, content, cause):
    with pytest.raises(UserError, match=cause):
        source(content)
