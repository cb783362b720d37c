"""Time the attacker's rollouts beside a loop that samples and scores one sentence at a time in fp32.

python -m structattack.bench.rollouts DATA --attacker DIR --victim A --references B C
"""

import argparse
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from structattack.engine.attacks.options import FLUENCY, MEANING
from structattack.engine.attacks.structure import answers
from structattack.engine.data.options import ReadOptions
from structattack.engine.data.words import spell
from structattack.engine.models.generator import Generator
from structattack.engine.runtime.options import RunOptions
from structattack.engine.scoring.agreement import adversity
from structattack.engine.training.attacker.objectives import plan
from structattack.engine.training.attacker.options import AttackerOptions
from structattack.engine.training.attacker.pool import InProcess, RolloutJob, Rollouts, ray_rollouts
from structattack.engine.training.attacker.presets import make_recipe
from structattack.engine.training.attacker.rollout import JUDGES, Ensemble, Order
from structattack.engine.training.attacker.train import choose_dtype
from structattack.engine.training.corpus import read_corpus
from structattack.engine.victims.attacker import load_weights, read_design
from structattack.engine.victims.locate import locate
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.sample import sample_of


def one_at_a_time(policy: Generator, models: dict[str, Any], order: Order) -> list[tuple[int, Any, Any]]:
    """Equation 1, the mean token loss and BERTScore for each sample."""
    terms = []
    for source, seed in zip(order.sources, order.seeds, strict=True):
        for number in range(order.samples):
            (words,), _ = policy.sample([source], [seed + number], 1, False)
            found = [answers(models[role].annotate([words])[0], models[role].task) or [] for role in JUDGES]
            (loss,) = models[FLUENCY].losses([spell(words)])
            (score,) = models[MEANING].similarities([(spell(source), spell(words))])
            terms.append((sum(adversity(*found)), loss, score))
    return terms


def rate(take: Callable[[int], int], warm_up: int, steps: int) -> float:
    """Samples a second."""
    for step in range(warm_up):
        take(step)
    began = time.perf_counter()
    return sum(map(take, range(warm_up, warm_up + steps))) / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--attacker", required=True)
    parser.add_argument("--victim", required=True)
    parser.add_argument("--references", nargs=2, required=True)
    parser.add_argument("--steps", type=int, default=8, help="timed for the pool; the plain loop takes a quarter")
    given = parser.parse_args()
    torch.set_num_threads(1)

    rows, options = read_corpus(given.data, ReadOptions(ignore_gold=True)).sentences, VictimOptions(device="cpu")
    judges = dict(zip(JUDGES, map(locate, [given.victim, *given.references]), strict=True))
    models = Ensemble(judges, options, sample_of(rows)).load_judges()
    recipe = make_recipe(AttackerOptions(scored_share=1), models[JUDGES[0]].task, len(rows))
    scorers = {FLUENCY: locate(recipe.fluency_model), MEANING: locate(recipe.meaning_model)}
    ensemble = Ensemble(judges | scorers, options, sample_of(rows), recipe.meaning_layer)
    order = plan([row.tokens for row in rows if len(row.tokens) <= recipe.max_words], recipe)
    design, dtype = read_design(given.attacker), choose_dtype("auto", torch.device("cpu"))
    plain, policy = design.build(options), design.build(options, dtype)
    for generator in (plain, policy):
        load_weights(generator, given.attacker)

    def pool_rate(pool: Rollouts, steps: int) -> float:
        return rate(lambda step: len(pool.take(step, policy).written), 2, steps)

    exact, fast = models | ensemble.load_scorers(torch.float32), models | ensemble.load_scorers(dtype)
    few = max(given.steps // 4, 1)
    one_at_a_time(plain, exact, order(0)._replace(samples=1))
    loop = rate(lambda step: len(one_at_a_time(plain, exact, order(step + 2))), 0, few)
    batched = pool_rate(InProcess(fast, order), few)
    print(f"one at a time, fp32: {loop:.1f} samples a second\nrollouts, {dtype}: {batched:.1f}, {batched / loop:.2f}x")
    rates = []
    for workers in (1, 2):
        job, placement = RolloutJob(design, ensemble, dtype, os.getcwd()), RunOptions(workers=workers, threads=1)
        with ray_rollouts(job, placement, order, np.iinfo(int).max, print) as pool:
            rates.append(pool_rate(pool, given.steps))
        print(f"{workers} one-thread workers: {rates[-1]:.1f}, {rates[-1] / rates[0]:.2f}x one")


if __name__ == "__main__":
    main()
