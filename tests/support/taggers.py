"""Callable victims. Tests name them as module:object, so that Ray's workers can import them too."""

import os
import signal
import time
import zlib
from pathlib import Path

LABELS = ["B-PER", "I-PER", "E-PER", "S-PER", "I-LOC", "B-LOC"]


def tag_one(words, odds=60):
    """Capitalised words are entities, and any word may change by a hash of the whole sentence."""
    whole = zlib.crc32(" ".join(words).encode())
    chances = [zlib.crc32(str(i).encode(), whole) * 2654435761 >> 16 for i in range(len(words))]
    return [
        LABELS[chance // odds % 6] if chance % odds == 0 else LABELS[len(word) % 6] if word[:1].isupper() else "O"
        for word, chance in zip(words, chances, strict=True)
    ]


def moody(sentences):
    return [tag_one(words) for words in sentences]


def slow(sentences):
    time.sleep(0.0002 * len(sentences))
    return moody(sentences)


def raising(sentences):
    if any("POISON" in words for words in sentences):
        raise RuntimeError("cannot stomach it")
    return moody(sentences)


def crashing(sentences):
    if any("POISON" in words for words in sentences):
        os.kill(os.getpid(), signal.SIGKILL)
    return moody(sentences)


def switchable(sentences):
    """Down for good from the word OUTAGE on, while the file `outage` is in the working folder."""
    if Path("outage").exists() and any("OUTAGE" in words for words in sentences):
        Path("down").touch()
    if Path("down").exists():
        raise ConnectionError("the service is down")
    return moody(sentences)
