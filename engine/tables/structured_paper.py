"""Figures quoted from "Adversarial Attack and Defense of Structured Prediction Models" (Han et al., 2020)."""

from structattack.engine.tables.table import Figures, quoted

CREDIT = (
    'The paper\'s rows are from "Adversarial Attack and Defense of Structured Prediction Models", on the Penn Treebank.'
)

_AUTOMATIC = "perplexity words_b words_c words_union sentences_b sentences_c sentences_union"

MAIN = {
    "parse": quoted(
        _AUTOMATIC,
        {
            "original sentences": (156.02, 3.2, 3.6, 4.6, 34.2, 35.3, 40.7),
            "FGSM": (217.02, 3.7, 10.1, 11.5, 37.0, 64.1, 67.4),
            "its method": (174.16, 13.9, 19.2, 24.1, 87.4, 86.5, 89.0),
        },
    ),
    "pos": quoted(
        _AUTOMATIC,
        {
            "original sentences": (156.02, 1.9, 2.1, 3.2, 30.6, 35.5, 45.7),
            "FGSM": (354.24, 3.8, 4.2, 6.5, 55.6, 57.5, 71.6),
            "its method": (142.59, 9.2, 7.3, 14.5, 78.1, 73.3, 89.0),
        },
    ),
}
for _rows in MAIN.values():
    for _row in _rows[1:]:
        _row["perplexity_ratio"] = _row["perplexity"] / _rows[0]["perplexity"]

SWAPPED: dict[str, list[Figures]] = {
    "parse": quoted(
        _AUTOMATIC,
        {
            "FGSM": (377.36, 4.5, 15.9, 17.5, 40.7, 74.5, 74.9),
            "its method": (244.69, 19.6, 23.3, 26.2, 70.8, 77.2, 80.1),
        },
    ),
    "pos": [],
}

ENSEMBLES: dict[str, list[Figures]] = {
    "parse": quoted(
        "human_fluency human_words human_sentences",
        {"AllSame": (4.19, 11.4, 64), "EvalSame": (3.54, 13.6, 62), "B and C": (3.84, 18.3, 72)},
    ),
    "pos": [],
}

TRAINING = {
    "parse": quoted(
        "added accuracy accuracy_t_p",
        {
            "no retraining": (0, 95.42, None),
            "FGSM's examples": (2000, 95.54, None),
            "BLLIP, B = C": (2000, 95.51, 0.024),
            "BLLIP, B = C and not A": (2000, 95.46, 0.010),
            "its examples": (2000, 95.63, None),
        },
    ),
    "pos": quoted("added accuracy", {"no retraining": (0, 97.55), "its examples": (1000, 97.68)}),
}
MIXED = {"parse": 2000, "pos": 1000}
