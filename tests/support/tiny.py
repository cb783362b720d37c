"""Tiny token classifiers of each family, trained just enough to find entities and to be fooled. No network."""

import torch
import transformers as hf

from tests.support.sentences import LABELS, make_rows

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


def train_tiny(family, folder):
    config, kind, shape = FAMILIES[family]
    rows = make_rows(400, seed=99)
    untrained = kind(add_prefix_space=False) if family == "roberta" else kind(do_lower_case=False)
    size = {"roberta": 330, "xlmr": 70}.get(family, 110)
    tokenizer = untrained.train_new_from_iterator([" ".join(r["tokens"]) for r in rows], size, show_progress=False)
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
