"""A small language, and small models for it."""

import random

import torch

from structattack.engine.data.sentence import Sentence
from structattack.engine.models.checkpoint import ARCHITECTURES
from structattack.engine.models.config import ModelConfig
from structattack.engine.models.parser import Parser
from structattack.engine.models.vocabulary import Vocabulary

PARSERS = [arch for arch, kind in ARCHITECTURES.items() if issubclass(kind, Parser)]
TAGGERS = [arch for arch in ARCHITECTURES if arch not in PARSERS]


def sentences(count, seed=0):
    """Subject, verb, perhaps an object, and a full stop. `saw` is a noun or a verb."""
    rng = random.Random(seed)

    def phrase(first, head, relation):
        if rng.random() < 0.4:
            return [(rng.choice(["Mira", "Brask"]), "PROPN", head, relation, "B-PER")]
        noun = first + 1 + (adjectives := rng.randint(0, 2))
        return [
            ("the", "DET", noun, "det", "O"),
            *((rng.choice(["old", "red"]), "ADJ", noun, "amod", "O") for _ in range(adjectives)),
            (rng.choice(["dog", "saw", "boat"]), "NOUN", head, relation, "O"),
        ]

    found = []
    for _ in range(count):
        rows = phrase(1, None, "nsubj")
        verb = len(rows) + 1
        rows.append((rng.choice(["saw", "left"]), "VERB", 0, "root", "O"))
        rows += phrase(verb + 1, verb, "obj") if rng.random() < 0.7 else []
        tokens, pos, heads, relations, tags = map(list, zip(*rows, (".", "PUNCT", verb, "punct", "O"), strict=True))
        heads = [verb if head is None else head for head in heads]
        found.append(Sentence(tokens, tags, pos=pos, heads=heads, relations=relations))
    return found


def random_model(arch, task=None):
    """Every weight is random, those that start at zero too, so that decisions are not ties."""
    task = task or ("parse" if arch in PARSERS else "pos")
    config = ModelConfig(arch, task, word_dim=8, spelling_dim=8, char_dim=4, hidden=8, mlp_dim=8, relation_dim=4)
    torch.manual_seed(0)
    model = ARCHITECTURES[arch](config, Vocabulary.build(sentences(40), task))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model.eval()


def random_tree(length, rng):
    """Projective or not."""
    order = rng.sample(range(1, length + 1), length)
    heads = {word: rng.choice(order[:place] or [0]) for place, word in enumerate(order)}
    return [heads[word] for word in sorted(heads)]


def as_conllu(sentences):
    lines = []
    for s in sentences:
        for i, (word, tag, head, name) in enumerate(zip(s.tokens, s.pos, s.heads, s.relations, strict=True), 1):
            lines.append(f"{i}\t{word}\t_\t{tag}\t_\t_\t{head}\t{name}\t_\t_\n")
        lines.append("\n")
    return "".join(lines)
