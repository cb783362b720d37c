"""Split words get the pieces of running text, whatever the tokenizer's class, or the tokenizer is refused."""

from itertools import chain

import pytest
import torch
import transformers as hf
from tokenizers import Regex, Tokenizer, models, normalizers
from tokenizers import pre_tokenizers as splitters

from structattack.engine import TrainOptions, UserError, VictimOptions, load, train
from structattack.engine.victims.lexicon import Lexicon
from structattack.engine.victims.vocabulary import for_split_words
from tests.support.sentences import LABELS, write_rows
from tests.support.tiny import make_tokenizer

WORDS = ["the", "bank", "left", "in", "1987", ",", "O'Neill", "said", "(x2)", "e-mail", "Zürich", "!"]
LETTERS = sorted({*"".join(WORDS), *map(chr, range(33, 127))})


def bpe(space, alphabet, specials, *more):
    """Three words are whole after a space, and so are `more`."""
    whole = [space + word for word in ("the", "bank", "in")] + list(more)
    merges = list(dict.fromkeys((word[:i], word[i]) for word in whole for i in range(1, len(word))))
    pieces = dict.fromkeys([*specials, space, *alphabet, *map("".join, merges)])
    return {"vocab": {piece: i for i, piece in enumerate(pieces)}, "merges": merges}


def generic(vocabulary, splitter, normalizer=None):
    backend = Tokenizer(models.BPE(**vocabulary, unk_token="<unk>"))
    backend.pre_tokenizer, backend.normalizer = splitter, normalizer
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>")


BYTES = bpe("Ġ", sorted(splitters.ByteLevel.alphabet()), ["<|endoftext|>", "<unk>"])
METASPACE = bpe("▁", LETTERS, ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "<s>", "</s>"])
BYTE_LEVEL = splitters.ByteLevel(add_prefix_space=False)
UNIGRAM = [(piece, -1.0) for piece in ("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", *METASPACE["vocab"])]
# Each tokenizer, and what comes before the text to make it read the first word like the others.
TOKENIZERS = {
    "qwen2": (lambda: hf.Qwen2Tokenizer(**BYTES), " "),
    "gemma": (lambda: hf.GemmaTokenizer(**METASPACE), " "),
    "digits first": (lambda: generic(BYTES, splitters.Sequence([splitters.Digits(True), BYTE_LEVEL])), " "),
    "never prepends": (lambda: generic(METASPACE, splitters.Metaspace(prepend_scheme="never")), " "),
    "drops spaces": (lambda: generic(BYTES, splitters.Sequence([splitters.WhitespaceSplit(), BYTE_LEVEL])), ""),
    "llama": (lambda: hf.LlamaTokenizer(**METASPACE), ""),
    "modernbert": (lambda: generic(BYTES, BYTE_LEVEL, normalizers.NFC()), " "),
    "deberta": (lambda: hf.DebertaTokenizer(**BYTES), " "),
    "deberta-v2": (lambda: hf.DebertaV2Tokenizer(vocab=UNIGRAM), ""),
    "roberta": (lambda: make_tokenizer(hf.RobertaTokenizer), " "),
    "xlmr": (lambda: make_tokenizer(hf.XLMRobertaTokenizer), ""),
    "bert": (lambda: make_tokenizer(hf.BertTokenizer), ""),
}


def running_text(tokenizer, before=" "):
    return tokenizer(before + " ".join(WORDS), add_special_tokens=False).input_ids


def split_words(tokenizer):
    return tokenizer(WORDS, is_split_into_words=True, add_special_tokens=False).input_ids


@pytest.mark.parametrize("name", TOKENIZERS)
def test_split_words_get_the_pieces_of_running_text(name):
    make, before = TOKENIZERS[name]
    stock = make()
    expected, tokenizer = running_text(stock, before), for_split_words(stock)
    assert split_words(tokenizer) == expected
    _, pieces, first = Lexicon(tokenizer).encode(WORDS)
    assert pieces[: first[-1]].tolist() == expected
    assert for_split_words(tokenizer) is tokenizer


@pytest.mark.parametrize(
    "tokenizer",
    [
        generic(bpe("▁", LETTERS, ["<unk>"], "d▁"), None, normalizers.Replace(" ", "▁")),
        generic(
            BYTES, splitters.Sequence([splitters.Split(Regex(r"\S+ ?"), "isolated"), BYTE_LEVEL]), normalizers.Strip()
        ),
    ],
    ids=["pieces that span words", "strips the space that we add"],
)
def test_a_tokenizer_that_cannot_read_words_one_by_one_is_refused(tokenizer):
    with pytest.raises(UserError, match="cannot be given words one by one"):
        for_split_words(tokenizer)


@pytest.mark.parametrize(("name", "config"), [("qwen2", hf.Qwen2Config), ("gemma", hf.GemmaConfig)])
def test_a_decoder_is_trained_saved_and_attacked_on_the_right_pieces(tmp_path, name, config):
    stock = TOKENIZERS[name][0]()
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
    shape |= {"num_attention_heads": 2, "num_key_value_heads": 2, "id2label": dict(enumerate(LABELS))}
    hf.AutoModel.from_config(config(vocab_size=len(stock), **shape)).save_pretrained(tmp_path / "encoder")
    stock.save_pretrained(tmp_path / "encoder")
    data = write_rows(tmp_path / "data.jsonl", [{"tokens": WORDS, "tags": ["B-PER"] + ["O"] * (len(WORDS) - 1)}])
    options = TrainOptions(encoder=str(tmp_path / "encoder"), epochs=1, precision="fp32", device="cpu")
    train("transformer", data, data, tmp_path / "model", options)

    saved = hf.AutoTokenizer.from_pretrained(tmp_path / "model")
    assert running_text(saved) == running_text(stock)
    inputs = saved(" " + " ".join(WORDS), return_tensors="pt")
    firsts = [inputs.char_to_token(at) for at, character in enumerate(" " + " ".join(WORDS)) if character == " "]
    expected = hf.AutoModelForTokenClassification.from_pretrained(tmp_path / "model")(**inputs).logits[0, firsts]
    victim = load(VictimOptions(str(tmp_path / "model"), device="cpu", precision="fp32"))
    assert torch.allclose(victim.logits([WORDS], victim.exact), expected, atol=1e-5)


class Watched:
    """A tokenizer's backend that notes how many characters each call holds."""

    def __init__(self, backend):
        self.encode, self._backend, self.sizes = backend.encode, backend, []

    def encode_batch(self, calls, **options):
        self.sizes.append(sum(map(len, chain.from_iterable(calls))))
        return self._backend.encode_batch(calls, **options)


def test_long_words_are_tokenized_a_few_at_a_time_and_not_kept(monkeypatch):
    tokenizer = for_split_words(TOKENIZERS["roberta"][0]())
    lexicon, words = Lexicon(tokenizer), [f"{i:010000}" for i in range(20)] + ["", "the"]
    lexicon._backend = watched = Watched(lexicon._backend)
    _, pieces, first = lexicon.encode(words)
    assert max(watched.sizes) < 100_000
    words[-2] = tokenizer.unk_token
    assert pieces[: first[-1]].tolist() == tokenizer(words, is_split_into_words=True).input_ids[1:-1]

    monkeypatch.setattr("structattack.engine.victims.lexicon._MOST_CHARACTERS", 100_000)
    lexicon.encode(["the"])
    assert len(lexicon._pieces) == 1
