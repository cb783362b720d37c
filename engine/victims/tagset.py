"""A victim's labels, and the IOB2 codes that kernels.judge turns them into."""

from collections.abc import Iterable

import torch

from structattack.engine.data.schemes import split_label
from structattack.kernels.judge import Scheme


class TagSet:
    """It grows for a callable, whose labels are known only as they come."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        self.labels: list[str] = []
        self.types: list[str] = []
        self.names = ["O"]  # by IOB2 code
        for label in labels:
            self.add(label)

    def add(self, label: str) -> int:
        """The new label's number. ValueError if it is no entity tag."""
        prefix, kind = split_label(label)
        if prefix != "O" and kind not in self.types:
            self.types.append(kind)
            self.names += [f"{letter}-{kind}" if kind else letter for letter in "BI"]
        self.labels.append(label)
        return len(self.labels) - 1

    def scheme(self, device: torch.device) -> Scheme:
        parts = [split_label(label) for label in self.labels]
        types = [0 if prefix == "O" else self.types.index(kind) + 1 for prefix, kind in parts]
        return Scheme(
            type=torch.tensor(types, dtype=torch.int32, device=device),
            opens=torch.tensor([prefix in "BS" for prefix, _ in parts], device=device),
            closes=torch.tensor([prefix in "ES" for prefix, _ in parts], device=device),
        )
