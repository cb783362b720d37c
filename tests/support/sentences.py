"""Made-up sentences with made-up entities."""

import json
import random

NAMES = {
    "PER": ["Mira", "Mira Olsen", "Tomas Lind", "Ana de Olt", "Lind", "Okafor"],
    "ORG": ["Brask", "Brask Holdings", "Bank of Orvane", "Lind Works", "Nova Lab"],
    "LOC": ["Orvane", "South Orvane", "Lake Mira", "Waltengoo", "Nova"],
}
WORDS = [
    "the",
    "a",
    "of",
    "de",
    "in",
    "said",
    "that",
    "left",
    "joined",
    "near",
    "after",
    "works",
    "bank",
    "south",
    "lake",
    ",",
    ".",
    "!",
    "yesterday",
    "quietly",
    "Then",
    "We",
]
LABELS = ["O", *(f"{prefix}-{kind}" for kind in NAMES for prefix in "BI")]


def make_rows(count, seed=0):
    rng, rows = random.Random(seed), []
    for _ in range(count):
        tokens, tags = [], []
        for _ in range(rng.randint(1, 16)):
            if rng.random() < 0.12:
                kind = rng.choice(list(NAMES))
                name = rng.choice(NAMES[kind]).split()
                tokens += name
                tags += [f"B-{kind}"] + [f"I-{kind}"] * (len(name) - 1)
            else:
                tokens.append(rng.choice(WORDS))
                tags.append("O")
        rows.append({"tokens": tokens, "tags": tags})
    return rows


def make_words(count, seed=0):
    return [row["tokens"] for row in make_rows(count, seed)]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
