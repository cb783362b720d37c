import json
from dataclasses import replace

import pytest
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from structattack.engine.data.sentence import Sentence
from structattack.engine.errors import UserError
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.train import train
from structattack.engine.training.transformer import load_encoder
from structattack.engine.victims.locate import locate
from tests.engine.models import toy

SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
OPTIONS = TrainOptions(epochs=6, eval_every=6, learning_rate=0.01, batch_sentences=8, precision="fp32", device="cpu")


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    """A bare encoder with byte-level BPE, which takes 30 pieces."""
    folder = tmp_path_factory.mktemp("release-7")
    bpe = ByteLevelBPETokenizer()
    texts = [" " + " ".join(sentence.tokens) for sentence in toy.sentences(50)]
    bpe.train_from_iterator(texts, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"], show_progress=False)
    merges = [tuple(pair) for pair in json.loads(bpe.to_str())["model"]["merges"]]
    transformers.RobertaTokenizer(vocab=bpe.get_vocab(), merges=merges).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.RobertaConfig(vocab_size=bpe.get_vocab_size(), max_position_embeddings=32, **SIZES)
    transformers.RobertaModel(config).save_pretrained(folder)
    return str(folder)


def stock_tags(folder, words):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    best = model(**inputs).logits[0].argmax(1).tolist()
    return [model.config.id2label[best[inputs.word_ids().index(word)]] for word in range(len(words))]


def test_the_result_is_an_ordinary_checkpoint(roberta, treebank, entities, tmp_path):
    options, words = replace(OPTIONS, encoder=roberta), ["Brask", "left", "the", "old", "boat", "."]
    assert train("transformer", *entities, tmp_path / "ner", options).best.scores["f1"] == 1
    assert stock_tags(tmp_path / "ner", words) == ["B-PER", "O", "O", "O", "O", "O"]
    assert train("transformer", *treebank, tmp_path / "pos", options).best.scores["accuracy"] > 0.85
    assert stock_tags(tmp_path / "pos", words) == ["PROPN", "VERB", "DET", "ADJ", "NOUN", "PUNCT"]

    # Going on from it keeps the head, unless there are new tags to learn.
    again = load_encoder(locate(str(tmp_path / "ner")), "ner", toy.sentences(9))
    assert again.predict([words])[0].tags == ["B-PER", "O", "O", "O", "O", "O"]
    other = load_encoder(locate(str(tmp_path / "ner")), "ner", [Sentence(["Oslo"], ["B-LOC"])])
    assert other.vocabulary.labels == ["O", "B-LOC", "I-LOC"]
    assert not other.model.classifier.bias.any()


def test_the_first_piece_speaks_and_no_word_vanishes(roberta):
    tagger = load_encoder(locate(roberta), "pos", toy.sentences(9))
    sentences = [["Mira", "", "boats", "<pad>", "left"], [], ["left"]]
    batch = tagger.batch([Sentence(sentences[0])])
    firsts = tagger.vocabulary.tokenizer.convert_ids_to_tokens(batch.ids[0, batch.firsts[0]].tolist())
    assert firsts == ["ĠMira", "<unk>", "Ġboat", "<pad>", "Ġleft"]
    together = tagger.predict(sentences)
    assert [len(result.pos) for result in together] == [5, 0, 1]
    assert together == [tagger.predict([words])[0] for words in sentences]


def test_a_sentence_past_the_limit_is_named_and_not_truncated(roberta, entities, tmp_path):
    rows = [{"tokens": ["Mira"] * count, "ner_tags": ["B-PER"] * count} for count in (28, 29)]
    entities[1].write_text("".join(json.dumps(row) + "\n" for row in rows))
    with pytest.raises(UserError, match=r"dev.jsonl:2: 31 pieces, but the encoder takes 30"):
        train("transformer", *entities, tmp_path / "out", replace(OPTIONS, encoder=roberta))


def test_an_encoder_that_lacks_files_or_weights_is_refused(roberta, tmp_path):
    model = transformers.AutoModel.from_pretrained(roberta)
    model.config.num_hidden_layers = 2
    model.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="no tokenizer files"):
        load_encoder(locate(str(tmp_path)), "pos", toy.sentences(1))
    transformers.AutoTokenizer.from_pretrained(roberta).save_pretrained(tmp_path)
    with pytest.raises(UserError, match=r"lacks 16 of its weights, such as roberta.encoder.layer.1"):
        load_encoder(locate(str(tmp_path)), "pos", toy.sentences(1))
