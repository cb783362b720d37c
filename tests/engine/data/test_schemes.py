import subprocess
import sys
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from structattack.engine.data.options import Scheme
from structattack.engine.data.schemes import convert, spans, split_label, to_iob2

TAGS = st.lists(st.sampled_from(["O", "O", *(f"{p}-{kind}" for p in "BIES" for kind in ("PER", "creative-work"))]))
SCHEMES = {
    "iob1": "I-PER I-PER B-PER O I-ORG I-ORG I-ORG",
    "iob2": "B-PER I-PER B-PER O B-ORG I-ORG I-ORG",
    "bioes": "B-PER E-PER S-PER O B-ORG I-ORG E-ORG",
    "bilou": "B-PER L-PER U-PER O B-ORG I-ORG L-ORG",
    "bmes": "B-PER E-PER S-PER O B-ORG M-ORG E-ORG",
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_adjacent_entities_in_each_scheme(scheme):
    tags = SCHEMES[scheme].split()
    assert spans(tags) == [(0, 2, "PER"), (2, 3, "PER"), (4, 7, "ORG")]
    assert to_iob2(tags) == SCHEMES["iob2"].split()
    assert convert(SCHEMES["iob2"].split(), scheme) == tags


def test_hyphenated_and_untyped_labels():
    assert split_label("B-creative-work") == ("B", "creative-work")
    assert spans(["B", "I", "O", "I"]) == [(0, 2, ""), (3, 4, "")]
    assert to_iob2(["I", "I", "B"]) == ["B", "I", "B"]


@pytest.mark.parametrize("label", ["INTJ", "SCONJ", "SYM", "-LRB-", "PRP$", "LABEL_0", "", "B-", "PER", "O-PER"])
def test_other_labels_are_never_spans(label):
    with pytest.raises(ValueError, match="not an entity tag"):
        spans([label])


@given(TAGS)
def test_spans_equal_seqevals(tags):
    from seqeval.metrics.sequence_labeling import get_entities

    assert spans(tags) == [(start, last + 1, kind) for kind, start, last in get_entities(tags)]


@given(TAGS, st.sampled_from(get_args(Scheme)))
def test_conversion_keeps_the_entities(tags, scheme):
    assert spans(convert(tags, scheme)) == spans(tags)


def test_options_and_schemes_import_no_library():
    code = "import sys, structattack.engine.data.schemes; print({'numpy', 'orjson', 'regex'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
