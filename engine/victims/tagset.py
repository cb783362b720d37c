"""A victim's labels, and the codes that kernels.judge turns them into."""

from collections.abc import Iterable

from structattack.engine.data.schemes import split_label


class TagSet:
    """It grows for a callable, whose labels are known only as they come."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        self.labels: list[str] = []
        self.types: list[str] = []
        self.names = ["O"]  # by IOB2 code
        self.raw_names = ["O"]  # by raw code
        for label in labels:
            self.add(label)

    def add(self, label: str) -> int:
        """The new label's number. ValueError if it is no entity tag."""
        prefix, kind = split_label(label)
        if prefix != "O" and kind not in self.types:
            self.types.append(kind)
            self.names += [f"{letter}-{kind}" if kind else letter for letter in "BI"]
        self.labels.append(label)
        self.raw_names.append(label)
        return len(self.labels) - 1
