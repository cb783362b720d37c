"""ViBA's rules for one sentence, in plain Python. `verify` and the benchmark's baselines judge by these."""

from collections.abc import Iterator
from typing import NamedTuple

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.results import apply_edits
from structattack.engine.data.edits import Edit
from structattack.engine.data.schemes import spans


class Candidate(NamedTuple):
    entity: tuple[int, int]
    edit: Edit

    def tokens(self, words: list[str]) -> list[str]:
        return apply_edits(words, [self.edit])

    def masked(self, words: list[str], mask_word: str) -> list[str]:
        start, end = self.entity
        return self.tokens([*words[:start], *[mask_word] * (end - start), *words[end:]])


def free_positions(clean: list[str], distance: int) -> list[int]:
    unsafe = {j for start, end, _ in spans(clean) for j in range(start - distance, end + distance)}
    return [j for j in range(len(clean)) if j not in unsafe]


def candidates(words: list[str], clean: list[str], options: AttackOptions) -> Iterator[Candidate]:
    """In the paper's order. Replacing a word by itself is no edit."""
    free = free_positions(clean, options.safety_distance)
    for start, end, _ in spans(clean):
        for j in free:
            for boundary in dict.fromkeys((words[start], words[end - 1])):
                if options.edit == "insert" or words[j] != boundary:
                    yield Candidate((start, end), {"op": options.edit, "position": j, "token": boundary})


def changes_far_word(clean: list[str], predicted: list[str], edit: Edit, distance: int) -> bool:
    """Criterion 1."""
    j, before = edit["position"], apply_edits(clean, [edit], "O")
    low, high = max(j - distance, 0), j + distance + 1
    return before[:low] != predicted[:low] or before[high:] != predicted[high:]
