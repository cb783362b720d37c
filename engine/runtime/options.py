"""Where a run computes and writes, when it stops, and its gate. All of these may change when it resumes."""

from dataclasses import dataclass

from structattack.engine.errors import UserError
from structattack.engine.option import option, require_at_least, require_share


@dataclass(frozen=True)
class RunOptions:
    out: str | None = option(None, "The run folder; by default runs/NAME, after the input and options.")
    overwrite: bool = option(False, "Discard the folder's earlier results and start again.")
    gpus: int | None = option(None, "Start this many Ray actors, one for each GPU.")
    workers: int | None = option(None, "Start this many Ray actors on CPUs.")
    threads: int | None = option(None, "Threads for each worker; by default the cores are shared out.")
    ray_address: str | None = option(
        None, "Join this Ray cluster, HOST:PORT or auto. With --gpus or --workers, the default is RAY_ADDRESS."
    )
    limit: int | None = option(None, "Stop after this many rows, and estimate the whole input from them.")
    max_examples: int | None = option(None, "Stop at the row that brings the examples to this many.")
    fail_above: float | None = option(None, "Exit 1 if the success rate is above this share, or cannot be had.")

    def __post_init__(self) -> None:
        require_share(self, "fail_above")
        require_at_least(self, 1, "gpus", "workers", "threads", "limit", "max_examples")
        if self.gpus and self.workers:
            raise UserError("Pass --gpus or --workers, not both.")
        if self.fail_above is not None and (self.limit or self.max_examples):
            raise UserError("--fail-above judges a whole input; leave out --limit and --max-examples.")

    @property
    def uses_ray(self) -> bool:
        return bool(self.gpus or self.workers or self.ray_address)
