"""Why ViBA works on a victim: how much it leans on an entity's boundary, and how little its encoder moves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import torch

from structattack.engine.attacks.options import AttackOptions
from structattack.engine.attacks.registry import make_attack
from structattack.engine.attacks.requests import VICTIM
from structattack.engine.data.durable import read_json
from structattack.engine.data.files import user_path
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.output import new_file, require_not_input
from structattack.engine.data.source import Source
from structattack.engine.errors import UserError
from structattack.engine.report.plots import plot
from structattack.engine.report.probe_measures import measure
from structattack.engine.report.probe_options import ProbeOptions
from structattack.engine.runtime.bundle import FileStream
from structattack.engine.runtime.driver import InProcess, drive
from structattack.engine.runtime.shard import Worker
from structattack.engine.victims.checkpoint import Checkpoint, load_checkpoint
from structattack.engine.victims.load import pick_device, refusing
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.paths import from_checkpoint
from structattack.engine.victims.sample import BUILT_IN, sample_of

NAMES = {
    "probability_fall": {
        "all": "Boundary word, all entities",
        "boundary": "Boundary word, 3 words or more",
        "inner": "Inner word, 3 words or more",
    },
    "hidden_similarity": {"inserted": "The inserted word", "others": "Other words"},
}
TITLES = {
    "probability_fall": "Fall in an entity's probability with one word masked",
    "hidden_similarity": "Cosine of hidden states with and without the entity",
}
FORMS = {"probability_fall": ".1%", "hidden_similarity": ".3f"}
FIGURES = "probe.json"
PLOTS = {"probability_fall": "figure5.png", "hidden_similarity": "figure6.png"}


def probe(
    data: str | Path | Sequence[str | Path],
    victim: VictimOptions | None = None,
    options: ProbeOptions | None = None,
    read: ReadOptions | None = None,
    say: Callable[[str], None] = lambda _: None,
    progress: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """Run ViBA on the files and measure both figures, as `structattack probe` does. `progress` gets the rows done."""
    victim, options, read = victim or VictimOptions(), options or ProbeOptions(), read or ReadOptions()
    paths = [data] if isinstance(data, str | Path) else data
    with Source(paths, read) as head, Source(paths, read) as source:
        if options.out:
            _require_free(user_path(options.out), source.files)
        for note in source.notes:
            say(note)
        checkpoint = _load(victim)
        with refusing():
            fast = from_checkpoint(checkpoint, victim, checkpoint.model.device, sample_of(head))
        worker = Worker({VICTIM: fast}, make_attack(AttackOptions(seed=options.seed), ""), [], encode=False)

        def rows() -> Iterator[Any]:
            for shard in drive(FileStream(source, limit=options.limit), InProcess(worker)):
                progress(shard.start + shard.rows)
                yield from shard.results

        return _written(measure(checkpoint, rows()), options.out)


def probe_rows(rows: Iterable[Any], victim: VictimOptions, out: str | Path | None = None) -> dict[str, Any]:
    """The same from the result rows of a ViBA run against this victim, which spares the attack."""
    return _written(measure(_load(victim), rows), out)


def _require_free(out: Path, inputs: list[Path]) -> None:
    """Only an earlier probe's files may be replaced."""
    if out.exists() and not out.is_dir():
        raise UserError(f"--out {out} is a file. Name a folder.")
    taken = [path for name in (FIGURES, *PLOTS.values()) if (path := out / name).exists()]
    require_not_input(taken, inputs, "Pass another --out.")
    with suppress(UserError, TypeError):
        if NAMES.keys() <= set(read_json(out / FIGURES)):
            return
    if taken:
        raise UserError(f"{taken[0]} was not written by a probe, and would be written over. Pass another --out.")


@refusing()
def _load(victim: VictimOptions) -> Checkpoint:
    location = locate(victim.victim)
    needs = "A probe needs probabilities and hidden states"
    if location.kind not in ("hub", "folder") or victim.backend != "torch":
        raise UserError(
            f"{needs}, which only a transformers model on --backend torch gives. Name its folder or its Hub name."
        )
    checkpoint = load_checkpoint(location, victim)
    model = checkpoint.model.to(pick_device(victim))
    ids = torch.tensor([checkpoint.vocabulary.tokenize(BUILT_IN[1])[0]["input_ids"]], device=model.device)
    states = getattr(model(input_ids=ids, output_hidden_states=True), "hidden_states", None)
    if not states or states[-1].shape[:2] != ids.shape:
        raise UserError(f"{needs}, and {victim.victim} gives no hidden state for each token.")
    return checkpoint


def _written(figures: dict[str, Any], out: str | Path | None) -> dict[str, Any]:
    if out:
        with new_file(user_path(out) / FIGURES, overwrite=True) as file:
            file.write(orjson.dumps(figures, option=orjson.OPT_INDENT_2))
        for key, names in NAMES.items():
            panel = {name: [figures[key][kind]["mean"]] for kind, name in names.items()}
            plot(user_path(out) / PLOTS[key], {TITLES[key]: panel}, bars=True, form=FORMS[key])
    return figures
