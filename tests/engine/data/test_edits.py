import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from structattack.engine.attacks.results import apply_edits
from structattack.engine.data import words
from structattack.engine.data.edits import edit_text, edits_between
from structattack.engine.data.words import word_offsets

MIXED = "林舟在Nova Lab用了X200手机"


def split(text):
    return [text[a:b] for a, b in word_offsets(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (MIXED, "林 舟 在 Nova Lab 用 了 X200 手 机"),
        ("O'Brien's U.S. firm (AT&T) paid $3.5...", "O'Brien 's U.S. firm ( AT&T ) paid $ 3.5 ..."),
        ("See https://example.org/a?b=1. 👩‍🎨!", "See https://example.org/a?b=1 . 👩‍🎨 !"),
        ("दिल्ली में\u00a0O\u0308st", "दिल्ली में O\u0308st"),
    ],
)
def test_words(text, expected):
    assert split(text) == expected.split()


COMMON = [chr(code) for code in range(0x10000) if not words._RARE.match(chr(code))]


@example("".join(f"a{character}a{character}{character} " for character in COMMON))
@given(st.text(st.sampled_from("aAsS1 .,:'’&-_/\t\x1c\x00wé林。")))
def test_the_fast_pattern_equals_the_general_one(text):
    assert word_offsets(text) == [match.span() for match in words._ANY.finditer(text)]


@pytest.mark.parametrize(
    ("text", "op", "position", "token", "expected"),
    [
        ("Mira  left.", "insert", 0, "Olt", "Olt Mira  left."),
        ("Mira  left.", "insert", 1, "Olt", "Mira  Olt left."),
        ("Mira left.", "insert", 2, "Olt", "Mira left Olt."),
        ("Mira left.", "insert", 3, "Olt", "Mira left. Olt"),
        ("(Mira), so", "insert", 1, "Olt", "(Olt Mira), so"),
        ("(Mira), so", "insert", 3, "Olt", "(Mira) Olt, so"),
        ("Mira left.", "replace", 1, "Olt", "Mira Olt."),
        ("Mira left.", "replace", 2, "Olt", "Mira left Olt"),
        ("Mira left.", "delete", 0, "", "left."),
        ("Mira left.", "delete", 1, "", "Mira."),
        ("Mira left.", "delete", 2, "", "Mira left"),
        ("so (Mira) left", "delete", 1, "", "so Mira) left"),
        ("a-b", "delete", 1, "", "a b"),
        (MIXED, "delete", 2, "", "林舟Nova Lab用了X200手机"),
        ("a-b", "replace", 1, "Olt", "a Olt b"),
        ("3.x", "replace", 2, "5", "3. 5"),
        (MIXED, "insert", 6, "林", "林舟在Nova Lab用林了X200手机"),
        (MIXED, "insert", 6, "Lab", "林舟在Nova Lab用Lab了X200手机"),
        (MIXED, "insert", 7, "Lab", "林舟在Nova Lab用了Lab X200手机"),
        (MIXED, "replace", 5, "Nova", "林舟在Nova Lab Nova了X200手机"),
    ],
)
def test_edit_text(text, op, position, token, expected):
    edited = edit_text(text, word_offsets(text), [{"op": op, "position": position, "token": token}])
    assert edited == (expected, word_offsets(expected))


@given(st.text(st.sampled_from("ab1 林舟.,(-。"), min_size=1).filter(str.strip), st.data())
def test_offsets_name_the_edited_words(text, data):
    original = split(text)
    edit = st.fixed_dictionaries(
        {
            "op": st.sampled_from(["insert", "replace"]),
            "position": st.integers(0, len(original) - 1),
            "token": st.sampled_from(["Olt", "林", "7"]),
        }
    )
    edits = data.draw(st.lists(edit, max_size=3, unique_by=lambda e: (e["op"], e["position"])))
    new = {(e["op"], e["position"]): e["token"] for e in edits}
    pairs = [(new.get(("insert", i)), new.get(("replace", i), word)) for i, word in enumerate(original)]
    edited, offsets = edit_text(text, word_offsets(text), edits)
    assert [edited[a:b] for a, b in offsets] == [word for pair in pairs for word in pair if word] == split(edited)


@given(
    st.text(st.sampled_from("ab1 林舟.,(-。"), min_size=1).filter(str.strip),
    st.lists(st.sampled_from(["a", "b", "林", ".", "-", "1"]), min_size=1, max_size=8),
)
def test_the_edits_between_two_sentences_lead_from_one_to_the_other(text, new):
    edits = edits_between(split(text), new)
    assert apply_edits(split(text), edits) == new
    edited, offsets = edit_text(text, word_offsets(text), edits)
    assert [edited[a:b] for a, b in offsets] == new
