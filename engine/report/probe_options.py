"""The options of a probe. The command line's help imports this file, so it must import no heavy library."""

from dataclasses import dataclass

from structattack.engine.option import option, require_at_least


@dataclass(frozen=True)
class ProbeOptions:
    out: str | None = option(None, "A folder for probe.json and the two plots; by default nothing is written.")
    limit: int | None = option(None, "Probe only this many rows, from the start.")
    seed: int = option(0, "Varies which example ViBA finds first.")

    def __post_init__(self) -> None:
        require_at_least(self, 1, "limit")
        require_at_least(self, 0, "seed")
