import pytest
import torch
import transformers as hf

from structattack.engine import UserError, VictimOptions
from structattack.engine.scoring.agreement import disagreements, rates
from structattack.engine.victims.filler import load_filler
from structattack.engine.victims.language_models import load_fluency, load_meaning
from structattack.engine.victims.locate import locate

GPT2, ROBERTA = "distilbert/distilgpt2", "distilbert/distilroberta-base"
CPU = VictimOptions(device="cpu")
TEXTS = [
    "Hi",
    "The dog barked at the postman .",
    "The cat hissed at the postman .",
    "Prices rose 4 % in Orvane , it said",
]


def test_losses_equal_transformers_own():
    model, tokenizer = hf.AutoModelForCausalLM.from_pretrained(GPT2), hf.AutoTokenizer.from_pretrained(GPT2)
    rows = [torch.tensor([[tokenizer.bos_token_id, *tokenizer(text).input_ids]]) for text in TEXTS]
    expected = [model(ids, labels=ids).loss.item() for ids in rows]
    *found, long = load_fluency(locate(GPT2), CPU).losses([*TEXTS, "a " * 2000])
    assert found == pytest.approx(expected, abs=1e-4)
    assert long is None


def test_similarities_equal_the_bert_score_packages(monkeypatch):
    import bert_score

    # The package asks for the leading space in a way that transformers no longer hears.
    tokenizer = hf.AutoTokenizer.from_pretrained(ROBERTA, add_prefix_space=True)
    scorer = bert_score.BERTScorer(ROBERTA, num_layers=5, device="cpu")
    monkeypatch.setattr(scorer, "_tokenizer", tokenizer)
    pairs = [(a, b) for a in TEXTS for b in TEXTS]
    expected = scorer.score(*map(list, zip(*pairs, strict=True)))[2].tolist()
    assert load_meaning(locate(ROBERTA), CPU, None).similarities(pairs) == pytest.approx(expected, abs=1e-4)


def test_fills_are_the_masked_lms_best_whole_words():
    gaps = [(TEXTS[1].split(), 1), (TEXTS[3].split(), 5)]
    pipeline = hf.pipeline("fill-mask", ROBERTA, device="cpu")
    for (words, at), fills in zip(gaps, load_filler(locate(ROBERTA), CPU).fills(gaps), strict=True):
        best = [
            fill["token_str"] for fill in pipeline(" " + " ".join([*words[:at], "<mask>", *words[at + 1 :]]), top_k=20)
        ]
        assert fills[:5] == [token[1:] for token in best if token[0] == " " and token[1:].isalpha()][:5]


def test_a_masked_model_gives_no_perplexity():
    with pytest.raises(UserError, match="causal"):
        load_fluency(locate(ROBERTA), CPU)


def test_union_and_consensus_differ_where_the_references_quarrel():
    found = rates(
        disagreements("aaaa", "abab", "abba") + disagreements("aa", "ab", "ab") + disagreements("aa", "aa", "aa")
    )
    assert found["words"] == {"b": 3 / 8, "c": 3 / 8, "union": 4 / 8, "consensus": 2 / 6, "coverage": 6 / 8}
    assert found["sentences"] == {"b": 2 / 3, "c": 2 / 3, "union": 2 / 3, "consensus": 1 / 2, "coverage": 2 / 3}
