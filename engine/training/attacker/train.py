"""Train an attacker from files: check the models, pretrain as a denoiser, and then reinforce."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch

from structattack.engine.attacks.options import FLUENCY, MEANING, REFERENCES
from structattack.engine.attacks.requests import VICTIM
from structattack.engine.attacks.structure import check_references
from structattack.engine.data.files import user_path
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.output import require_not_input
from structattack.engine.errors import UserError, forbid_exit
from structattack.engine.models.generator import Words
from structattack.engine.runtime.job import require_others
from structattack.engine.training.attacker.log import Log
from structattack.engine.training.attacker.objectives import Denoising, Reinforce, plan
from structattack.engine.training.attacker.options import AttackerOptions
from structattack.engine.training.attacker.pool import InProcess, RolloutJob, Rollouts, ray_rollouts
from structattack.engine.training.attacker.presets import Recipe, make_recipe
from structattack.engine.training.attacker.rollout import Ensemble
from structattack.engine.training.corpus import read_corpus
from structattack.engine.training.fit import Progress, Schedule, fit, seeded
from structattack.engine.training.folder import PRETRAINED, holds_finished, open_folder
from structattack.engine.training.presets import use_bf16
from structattack.engine.victims.attacker import Design, load_weights, save_generator
from structattack.engine.victims.devices import is_ampere_or_later, require_bf16
from structattack.engine.victims.load import pick_device
from structattack.engine.victims.locate import files_of, locate
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.sample import sample_of
from structattack.kernels import int8

_PRETRAINING_RATE = 1e-3
_MOST_WORDS = 30_000  # that a generator can write
_COMMON = 3e-4  # of a text's words


@forbid_exit()
def train_attacker(
    data: str | Path,
    victim: str | Path,
    references: Sequence[str | Path],
    out: str | Path,
    options: AttackerOptions | None = None,
    progress: Callable[[str, Progress], None] | None = None,
    notify: Callable[[str], None] = lambda text: None,
    reading: ReadOptions | None = None,
) -> Progress:
    """Leave an attacker in `out`. The same call again resumes, or returns the result.

    `progress` is given the phase, "pretraining" or "reinforcement", after each step.
    """
    options, reading = options or AttackerOptions(), replace(reading or ReadOptions(), ignore_gold=True)
    if isinstance(references, str | Path) or len(references) != 2:
        raise UserError("--references takes two models, B and C.")
    if reading.characters:
        raise UserError("--characters is for entities, and an attacker is for parsers and POS taggers.")
    corpus, out = read_corpus(data, reading), user_path(out)
    sentences = [it.tokens for it in corpus.sentences if len(it.tokens) <= options.max_words]

    machine = VictimOptions(task=options.task, device=options.device, trust_model=options.trust_model)
    names = dict(zip(REFERENCES, map(str, references), strict=True))
    location, beside = locate(str(victim)), {role: locate(name) for role, name in names.items()}
    require_others(beside, location)
    ensemble = Ensemble({VICTIM: location} | beside, machine, sample_of(corpus.sentences))
    target = ensemble.load_victim()  # its task chooses the recipe

    recipe = make_recipe(options, target.task, len(sentences))
    scorers = {FLUENCY: recipe.fluency_model, MEANING: recipe.meaning_model}
    locations = ensemble.locations | {role: locate(name) for role, name in scorers.items() if name != "none"}
    ensemble = replace(ensemble, locations=locations, meaning_layer=recipe.meaning_layer)
    design = _design(recipe, sentences)
    shared = {"data": corpus.fingerprint, "masked_lm": design.masked_lm and design.masked_lm.fingerprint}
    shared |= {name: getattr(recipe, name) for name in ("seed", "pretrain_steps", "max_words", "hidden", "layers")}
    identity = asdict(recipe) | shared | {"reading": asdict(reading), "fluency_model": None, "meaning_model": None}
    identity |= {role: other.fingerprint for role, other in locations.items()}
    identity |= {f"{role}_name": other.name for role, other in locations.items() if other.kind == "object"}
    models = filter(None, (*locations.values(), design.masked_lm))
    require_not_input([out], [file for model in models for file in files_of(model)], "Pass another --out.")
    if holds_finished(out) and not options.overwrite:
        with open_folder(out, identity) as folder:
            if folder.record["finished"]:
                return Progress.from_json(folder.record["progress"])

    judges = ensemble.load_judges(target)
    check_references(judges, names, ensemble.sample)
    dtype = choose_dtype(recipe.precision, pick_device(machine))
    with seeded(recipe.seed, pick_device(machine)):
        policy = design.build(machine, dtype)
    sentences = list(filter(policy.fits, sentences))
    if not sentences:
        raise UserError(f"{data}: no sentence is short enough to train on; see --max-words")
    if left_out := len(corpus.sentences) - len(sentences):
        notify(f"{left_out:,} of {len(corpus.sentences):,} sentences are too long, and are left out of the training.")

    order, placement = plan(sentences, recipe), options.placement()
    pool: AbstractContextManager[Rollouts]
    if placement.uses_ray:
        pool = ray_rollouts(RolloutJob(design, ensemble, dtype, os.getcwd()), placement, order, recipe.steps, notify)
    else:
        torch.set_num_threads(options.threads or torch.get_num_threads())
        pool = nullcontext(InProcess(judges | ensemble.load_scorers(dtype), order))
    save = partial(save_generator, policy, design)
    with open_folder(out, identity, options.overwrite) as folder, pool as rollouts:
        with open_folder(folder.path / PRETRAINED, shared) as first:
            bf16 = dtype != torch.float32 and design.masked_lm is None and use_bf16("auto", policy.device)
            schedule = Schedule(1, _PRETRAINING_RATE, bf16=bf16, seed=recipe.seed)
            denoising = Denoising(policy, sentences, recipe.pretrain_steps, save)
            fit(denoising, schedule, first, progress and partial(progress, "pretraining"))
            load_weights(policy, first.path)
        objective = Reinforce(policy, recipe, rollouts, Log(folder.path), save)
        schedule = Schedule(objective.rounds, recipe.learning_rate, seed=recipe.seed)
        return fit(objective, schedule, folder, progress and partial(progress, "reinforcement"))


def _design(recipe: Recipe, sentences: list[Words]) -> Design:
    counts = Counter(word for words in sentences for word in words)
    words = [word for word, count in counts.most_common(_MOST_WORDS) if count > 1]
    if not recipe.masked_lm:
        return Design(words, recipe.hidden, recipe.layers)
    # Stray letters fool a tagger well, and make no sentence. Real words that short are common ones.
    common = _COMMON * counts.total()
    words = [word for word in words if len(word) > 2 or counts[word] >= common or not word.isascii()]
    return Design(words, recipe.hidden, recipe.layers, locate(recipe.masked_lm))


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "int8" and (device.type == "cuda" or not int8.is_supported()):
        raise UserError("--precision int8 needs a CPU with VNNI.")
    if precision == "bf16":
        require_bf16(device)
    if precision == "auto" and device.type == "cuda":
        precision = "bf16" if is_ampere_or_later(device) else "fp32"
    elif precision == "auto":
        precision = "int8" if int8.is_supported() else "fp32"
    return {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}[precision]
