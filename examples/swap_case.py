"""A new attack: does changing the case of an ordinary word change the entities elsewhere?

structattack-batch examples/news.jsonl --attack examples/swap_case.py:SwapCase
"""

import random
from collections.abc import Iterator

from structattack.engine import Edit, EditAttack


class SwapCase(EditAttack):
    def candidates(self, words: list[str], clean: list[str], rng: random.Random) -> Iterator[list[Edit]]:
        if set(clean) == {"O"}:
            return
        positions = [i for i, tag in enumerate(clean) if tag == "O"]
        rng.shuffle(positions)
        for i in positions:
            for token in (words[i].title(), words[i].upper()):
                yield [{"op": "replace", "position": i, "token": token}]

    def succeeds(self, clean: list[str], edits: list[Edit], predicted: list[str]) -> bool:
        at = edits[0]["position"]
        far = (i for i in range(len(clean)) if abs(i - at) > self.options.safety_distance)
        return any(predicted[i] != clean[i] for i in far)
