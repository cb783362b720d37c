"""Check and time the CUDA path with no network, Hub model or Ray: python -m structattack.bench.gpu_check DATA"""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson
import torch
import typer
from rich.console import Console

from structattack.bench.compare import compare, draw, write_sentences
from structattack.bench.contestants import Entry, measure
from structattack.bench.corpus import enlarged
from structattack.bench.table import as_table
from structattack.engine import AttackOptions, ReadOptions, VictimOptions
from structattack.engine.data.sentence import Sentence
from structattack.engine.training.options import TrainOptions
from structattack.engine.training.train import train
from structattack.engine.victims.checkpoint import quiet_transformers
from structattack.engine.victims.devices import choose_device, is_ampere_or_later, why_no_gpu
from structattack.engine.victims.graph_session import has_cuda_provider
from structattack.engine.victims.options import Device


@dataclass(frozen=True)
class Scale:
    device: Device
    width: int
    layers: int
    epochs: int
    learning_rate: float
    sequential: int  # sentences, for baseline (a)
    padded: int  # for baseline (c)
    engine: int
    held_to_fp32: int
    replayed: int


FULL = Scale("cuda", 768, 12, 14, 2e-4, 300, 3000, 300_000, 20_000, 4000)
SMALL = Scale("cpu", 64, 2, 12, 3e-3, 30, 30, 300, 100, 100)
_VOCABULARY = 8000  # on WNUT-17 this splits words about as finely as bert-base-cased does


def train_victim(sentences: list[Sentence], folder: Path, scale: Scale) -> str:
    """A BERT from scratch. It need not generalise: it is attacked on these sentences, where it finds their entities."""
    from transformers import BertConfig, BertModel, BertTokenizer

    texts = (" ".join(sentence.tokens) for sentence in sentences)
    tokenizer = BertTokenizer(do_lower_case=False).train_new_from_iterator(texts, _VOCABULARY, show_progress=False)
    shape = {"hidden_size": scale.width, "intermediate_size": 4 * scale.width, "num_attention_heads": scale.width // 64}
    torch.manual_seed(0)
    with quiet_transformers():
        tokenizer.save_pretrained(folder / "untrained")
        config = BertConfig(vocab_size=len(tokenizer), num_hidden_layers=scale.layers, **shape)
        BertModel(config).save_pretrained(folder / "untrained")
    write_sentences(sentences, folder / "train.jsonl")
    options = TrainOptions(
        task="ner",
        encoder=str(folder / "untrained"),
        epochs=scale.epochs,
        eval_every=scale.epochs,
        learning_rate=scale.learning_rate,
        batch_sentences=max(8, len(sentences) // 64),
        batch_words=1 << 16,
        precision="bf16" if is_ampere_or_later(choose_device(scale.device)) else "fp32",
        device=scale.device,
    )
    train("transformer", folder / "train.jsonl", folder / "train.jsonl", folder / "victim", options)
    return str(folder / "victim")


def check(data: str, scale: Scale, folder: Path, console: Console) -> dict[str, Any]:
    sentences = draw([data], ReadOptions(), 20_000, seed=0)
    console.print(f"Training a victim on {len(sentences):,} sentences")
    victim = VictimOptions(train_victim(sentences, folder, scale), device=scale.device)
    write_sentences(enlarged(sentences, scale.engine), folder / "corpus.jsonl")
    engine = Entry("d", folder / "corpus.jsonl", scale.engine, victim, AttackOptions(), scale.replayed)

    baselines = [replace(engine, contestant=c, sentences=n) for c, n in (("a", scale.sequential), ("c", scale.padded))]
    rows = compare([*baselines, engine], console.print)
    console.print(as_table(rows))

    held = replace(engine, sentences=scale.held_to_fp32, verified_rows=0)
    exact = measure(replace(held, victim=replace(victim, precision="fp32")))
    differing = {}
    for backend in ("torch", "onnx"):
        if backend == "onnx" and scale.device == "cuda" and not has_cuda_provider():
            console.print("ONNX Runtime has no CUDA provider here, so it is not checked.")
            continue
        own = measure(replace(held, victim=replace(victim, backend=backend)))
        differing[backend] = sum(mine != truth for mine, truth in zip(own.verdicts, exact.verdicts, strict=True))
        console.print(f"{backend}: {differing[backend]} of {len(own.verdicts):,} verdicts differ from fp32")

    replayed, tried = rows[-1]["replayed"]
    screened = scale.device == "cpu" or rows[-1]["tokens"].get("fp16", 0) > rows[-1]["tokens"].get("fp32", 0)
    console.print(f"The engine's path: {rows[-1]['path']}")
    passed = screened and 0 < replayed == tried and not rows[-1]["disagreements"] and not any(differing.values())
    fp32_rate = len(exact.verdicts) / exact.seconds
    return {"passed": passed, "benchmark": rows, "differing": differing, "fp32_sentences_per_second": fp32_rate}


def main(data: str, json: Path | None = None) -> None:
    """DATA is a file with gold entities, of a few thousand sentences."""
    console = Console(markup=False, highlight=False)
    if cause := why_no_gpu():
        raise typer.BadParameter(f"There is no GPU that torch can use. {cause}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder  # the victim's ONNX graphs go with it
        outcome = check(data, FULL, Path(folder), console)
    if json:
        json.write_bytes(orjson.dumps(outcome, option=orjson.OPT_INDENT_2))
    console.print("Passed" if outcome["passed"] else "Failed")
    raise typer.Exit(not outcome["passed"])


if __name__ == "__main__":
    typer.run(main)
