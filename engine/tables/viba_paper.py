"""Figures quoted from "Attack Named Entity Recognition by Entity Boundary Interference", by language."""

from structattack.engine.tables.table import quoted

CREDIT = 'The paper\'s rows are from "Attack Named Entity Recognition by Entity Boundary Interference".'

_DATA = "sentences with_entity entities_each words_each"
DATA = {
    "en": quoted(_DATA, {"WNUT": (1287, 686, 1.57, 19.67), "OntoNotes": (9479, 4561, 2.45, 24.08)}),
    "zh": quoted(_DATA, {"MSRA": (4365, 2344, 2.61, 47.3), "OntoNotes": (4472, 2392, 3.13, 45.06)}),
}

_SUCCESS = "paper_asr rep_paper_asr similarity rep_similarity"
SUCCESS = {
    "en": quoted(
        _SUCCESS,
        {
            "WNUT, BERT-base": (57.1, 59.6, 98.0, 95.4),
            "WNUT, RoBERTa-large": (67.1, 67.8, 97.9, 95.5),
            "WNUT, DeBERTa-large": (56.1, 62.5, 98.0, 95.7),
            "OntoNotes, BERT-base": (73.2, 75.1, 98.1, 96.5),
            "OntoNotes, RoBERTa-large": (70.0, 73.0, 98.1, 96.4),
            "OntoNotes, DeBERTa-large": (70.7, 74.7, 98.1, 96.4),
        },
    ),
    "zh": quoted(
        _SUCCESS,
        {
            "MSRA, BERT-base": (91.2, 91.4, 98.8, 98.4),
            "MSRA, RoBERTa-large": (91.7, 92.3, 98.8, 98.3),
            "MSRA, MacBERT-large": (93.2, 92.0, 98.8, 98.3),
            "OntoNotes, BERT-base": (85.5, 86.4, 98.7, 98.2),
            "OntoNotes, RoBERTa-large": (86.9, 89.1, 98.1, 98.2),
            "OntoNotes, MacBERT-large": (89.4, 89.8, 98.6, 98.1),
        },
    ),
}

EASR = {
    "en": quoted(
        "easr1 easr2",
        {
            "WNUT, BERT-base": (54.9, 75.7),
            "WNUT, RoBERTa-large": (41.0, 67.9),
            "WNUT, DeBERTa-large": (42.6, 73.6),
            "OntoNotes, BERT-base": (22.3, 55.4),
            "OntoNotes, RoBERTa-large": (17.1, 52.6),
            "OntoNotes, DeBERTa-large": (14.5, 51.0),
        },
    ),
    "zh": quoted(
        "easr1 easr2",
        {
            "MSRA, BERT-base": (42.6, 75.8),
            "MSRA, RoBERTa-large": (37.1, 76.8),
            "MSRA, MacBERT-large": (46.5, 77.4),
            "OntoNotes, BERT-base": (55.4, 61.8),
            "OntoNotes, RoBERTa-large": (56.6, 65.7),
            "OntoNotes, MacBERT-large": (60.5, 71.8),
        },
    ),
}

_BASELINES = "paper_asr similarity edit_distance"
BASELINES = {
    "en": quoted(
        _BASELINES,
        {
            "WNUT, ViBA": (67.1, 97.9, 1.0),
            "WNUT, RockNER": (64.3, 90.3, 2.2),
            "WNUT, CLARE": (55.5, 95.4, 1.2),
            "OntoNotes, ViBA": (70.0, 98.1, 1.0),
            "OntoNotes, RockNER": (17.1, 84.1, 2.1),
            "OntoNotes, CLARE": (55.0, 95.9, 1.2),
        },
    ),
    "zh": quoted(
        _BASELINES,
        {
            "MSRA, ViBA": (91.7, 98.8, 1.0),
            "MSRA, RockNER": (53.6, 94.8, 2.3),
            "MSRA, CLARE": (56.4, 94.9, 5.9),
            "OntoNotes, ViBA": (86.9, 98.1, 1.0),
            "OntoNotes, RockNER": (72.2, 95.0, 2.3),
            "OntoNotes, CLARE": (40.7, 96.3, 2.6),
        },
    ),
}

PROBE = (
    "The paper, on other data, gives only plots. Its text has a fall of nearly 50% for boundary words on English "
    "OntoNotes, over five times the inner words' fall on MSRA, and cosines of over 0.93 for the inserted word and 0.95 "
    "for the others."
)

_DEFENCES = {  # success and F1 on English OntoNotes, then on Chinese
    "no defence": (73.2, 89.2, 85.5, 85.0),
    "Boundary Cut, input, p = 0.3": (63.7, 88.8, 87.1, 84.7),
    "Boundary Cut, input, p = 0.5": (67.7, 88.3, 85.4, 83.6),
    "Boundary Cut, input, p = 0.8": (69.8, 83.1, 71.5, 63.0),
    "Boundary Cut, hidden, p = 0.3": (70.2, 88.8, 85.7, 85.1),
    "Boundary Cut, hidden, p = 0.5": (70.8, 88.7, 84.7, 85.0),
    "Boundary Cut, hidden, p = 0.8": (75.1, 87.6, 80.4, 84.3),
    "FreeLB": (70.5, 89.5, 86.0, 85.2),
    "ASA": (72.2, 89.3, 86.8, 85.3),
    "WP": (70.4, 88.4, 88.4, 84.7),
    "Mixed": (68.6, 75.4, 77.7, 84.1),
}
DEFENCES = {
    language: quoted("paper_asr f1", {name: figures[at : at + 2] for name, figures in _DEFENCES.items()})
    for language, at in (("en", 0), ("zh", 2))
}
