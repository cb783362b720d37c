"""Victims that find fewer entities or break more or less often, and runs made from them or from given rows."""

import json
import zlib
from collections import Counter

from structattack.engine import AttackOptions, RunOptions, VictimOptions, run
from structattack.engine.report.summary import summarise
from structattack.engine.runtime.folder import open_folder, read_run
from structattack.engine.runtime.shard import Shard
from tests.support.annotators import chain, moody_chain
from tests.support.sentences import write_rows
from tests.support.taggers import tag_one

HERE, ANNOTATORS = "tests.engine.report.made:", "tests.support.annotators:"
REFERENCES = {"parse": ("chain", "other_chain"), "pos": ("tagger", "tagger")}


def steady(sentences):
    return [tag_one(words, 600) for words in sentences]


def fragile(sentences):
    return [tag_one(words, 30) for words in sentences]


def blind(sentences):
    return [["O"] * len(words) for words in sentences]


def sure(sentences):
    """Nothing breaks it."""
    return [["B-LOC" if word[:1].isupper() else "O" for word in words] for words in sentences]


def timid(sentences):
    """Nothing breaks it either, and it misses a third of what `sure` finds."""
    return [
        ["B-LOC" if word[:1].isupper() and zlib.crc32(word.encode()) % 3 else "O" for word in words]
        for words in sentences
    ]


def muddled(sentences):
    """The entities of `sure`, with another type."""
    return [[tag.replace("LOC", "PER") for tag in tags] for tags in sure(sentences)]


def steady_chain(sentences):
    return chain(sentences)


def moodier_chain(sentences):
    others = moody_chain([[*words, "."] for words in sentences])
    return [list(map(min, a, b)) for a, b in zip(moody_chain(sentences), others, strict=False)]


def entity_run(folder, rows, victim, limit=None, mask_token=None, **search):
    data = write_rows(folder.with_suffix(".jsonl"), rows)
    victim = VictimOptions(HERE + victim, mask_token=mask_token)
    return run(data, victim, AttackOptions(**search), RunOptions(str(folder), limit=limit)).folder


def structure_run(folder, sentences, victim, task):
    data = write_rows(folder.with_suffix(".jsonl"), [{"tokens": words} for words in sentences])
    references = tuple(ANNOTATORS + name for name in REFERENCES[task])
    search = AttackOptions(
        "random", references=references, changed_share=0.2, fluency_model="none", meaning_model="none"
    )
    return run(data, VictimOptions(victim), search, RunOptions(str(folder))).folder


def written_run(folder, like, rows, **manifest):
    """A run of these result rows, otherwise like the run `like`."""
    recorded, summary = read_run(like)
    shard = Shard.encoded(
        [json.loads(json.dumps({"index": i, "id": None, "queries": 1} | row)) for i, row in enumerate(rows)]
    )
    counts = shard.counts + Counter(rows=shard.rows, bytes=len(shard.lines))
    summary.pop("structure", None)
    with open_folder(folder) as written:
        written.begin(recorded | manifest)
        written.commit(0, shard.lines, summary | summarise(counts, False, set()))
    return folder
