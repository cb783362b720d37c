"""What `structattack bench` compares."""

from dataclasses import dataclass

from structattack.engine.errors import UserError
from structattack.engine.option import option, require_at_least

CONTESTANTS = {
    "a": "sequential loop",
    "b": "sequential loop, ONNX Runtime",
    "c": "all candidates, padded batches",
    "d": "engine",
}


@dataclass(frozen=True)
class BenchOptions:
    sentences: int = option(300, "How many sentences to draw from DATA, by --seed.")
    contestants: str = option("abcd", "; ".join(f"{letter}: {name}" for letter, name in CONTESTANTS.items()) + ".")

    def __post_init__(self) -> None:
        require_at_least(self, 1, "sentences")
        if not self.contestants or set(self.contestants) - set(CONTESTANTS):
            raise UserError(f"--contestants takes some of the letters {''.join(CONTESTANTS)}.")
