"""ViBA's rules for one sentence, in plain Python. `verify` and the benchmark's baselines judge by these.

Tags are in IOB2 under the paper's rules, and the victim's own labels under the released ones.
"""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.results import apply_edits
from structattack.engine.data.edits import Edit
from structattack.engine.data.schemes import spans
from structattack.engine.victims.protocol import Plain


class Candidate(NamedTuple):
    entity: tuple[int, int]
    edit: Edit

    def tokens(self, words: list[str]) -> list[str]:
        return apply_edits(words, [self.edit])

    def masked(self, words: list[str], mask_word: str) -> list[str]:
        start, end = self.entity
        return self.tokens([*words[:start], *[mask_word] * (end - start), *words[end:]])


def tagger(victim: Plain, options: AttackOptions) -> Callable[[list[str]], list[str] | None]:
    return victim.labels if options.rules == "released" else victim.predict


def entities(clean: list[str], options: AttackOptions) -> list[tuple[int, int]]:
    if options.rules == "paper":
        return [(start, end) for start, end, _ in spans(clean)]
    runs = [list(run) for outside, run in groupby(range(len(clean)), lambda i: clean[i] == "O") if not outside]
    return [(run[0], run[-1] + 1) for run in runs]


def free_positions(clean: list[str], distance: int) -> list[int]:
    unsafe = {j for start, end, _ in spans(clean) for j in range(start - distance, end + distance)}
    return [j for j in range(len(clean)) if j not in unsafe]


def candidates(words: list[str], clean: list[str], options: AttackOptions) -> Iterator[Candidate]:
    """In the paper's order. Replacing a word by itself is no edit."""
    free = free_positions(clean, options.safety_distance)
    for start, end in entities(clean, options):
        for j in free:
            for boundary in dict.fromkeys((words[start], words[end - 1])):
                if options.edit == "insert" or words[j] != boundary:
                    yield Candidate((start, end), {"op": options.edit, "position": j, "token": boundary})


def changes_far_word(clean: list[str], predicted: list[str], edit: Edit, distance: int, released: bool = False) -> bool:
    """Criterion 1."""
    j, before = edit["position"], apply_edits(clean, [edit], "O")
    distance = 0 if released and predicted[j] == "O" else distance
    low, high = max(j - distance, 0), j + distance + 1
    return before[:low] != predicted[:low] or before[high:] != predicted[high:]
