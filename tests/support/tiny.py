"""Tiny token classifiers of each family, trained just enough to find entities and to be fooled. No network."""

import torch
import transformers as hf
from tokenizers.pre_tokenizers import ByteLevel

from tests.support.sentences import LABELS, NAMES, WORDS, make_rows

SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
ROBERTA = SHAPE | {"max_position_embeddings": 130, "type_vocab_size": 1}
BERT = SHAPE | {"max_position_embeddings": 128}
FAMILIES = {
    "bert": (hf.BertConfig, hf.BertTokenizer, BERT),
    "roberta": (hf.RobertaConfig, hf.RobertaTokenizer, ROBERTA),
    "xlmr": (hf.XLMRobertaConfig, hf.XLMRobertaTokenizer, ROBERTA),
    "distilbert": (hf.DistilBertConfig, hf.DistilBertTokenizer, BERT | {"hidden_dim": 64}),
    "electra": (hf.ElectraConfig, hf.BertTokenizer, BERT | {"embedding_size": 16}),
    "deberta": (
        hf.DebertaV2Config,
        hf.BertTokenizer,
        BERT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    ),
}


def make_tokenizer(kind):
    """Common words are whole, and names are split. The libraries' trainers would give another vocabulary each time."""
    names = sorted({word for group in NAMES.values() for name in group for word in name.split()})
    whole = sorted({*(word for word in WORDS if len(word) < 6), *(name[:3] for name in names)})
    ends = sorted({name[3:] for name in names if len(name) > 4})
    letters = sorted(set("".join([*names, *WORDS])))
    if kind is hf.XLMRobertaTokenizer:
        pieces = ["▁", *(f"▁{word}" for word in whole if word.isalpha()), *ends, *letters]
        specials = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>")]
        return kind(vocab=specials + [(piece, -1.0) for piece in dict.fromkeys(pieces)])
    if kind is hf.RobertaTokenizer:
        merges = list(dict.fromkeys((f"Ġ{word[:i]}", word[i]) for word in whole for i in range(len(word))))
        pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet()), *map("".join, merges)]
        return kind(vocab={piece: i for i, piece in enumerate(pieces)}, merges=merges, add_prefix_space=False)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *whole, *letters, *(f"##{end}" for end in ends + letters)]
    return kind(vocab={piece: i for i, piece in enumerate(dict.fromkeys(pieces))}, do_lower_case=False)


def train_tiny(family, folder):
    config, kind, shape = FAMILIES[family]
    rows = make_rows(400, seed=99)
    tokenizer = make_tokenizer(kind)
    tokenizer.save_pretrained(folder)
    if family == "roberta":
        tokenizer = hf.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)

    torch.manual_seed(0)
    ids = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id, "id2label": dict(enumerate(LABELS))}
    model = hf.AutoModelForTokenClassification.from_config(config(initializer_range=0.15, **shape, **ids)).eval()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    for step in range(40):
        batch = rows[step * 25 % 400 :][:25]
        inputs = tokenizer([r["tokens"] for r in batch], is_split_into_words=True, padding=True, return_tensors="pt")
        labels = [
            [-100 if word is None else LABELS.index(row["tags"][word]) for word in inputs.word_ids(i)]
            for i, row in enumerate(batch)
        ]
        model(inputs.input_ids, inputs.attention_mask, labels=torch.tensor(labels)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return str(folder)
