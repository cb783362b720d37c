"""Choose the fastest way to run a neural victim that still gives the stock model's answers."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch

from structattack.engine.errors import UserError
from structattack.engine.victims import families
from structattack.engine.victims.checkpoint import Checkpoint, padded_runner
from structattack.engine.victims.devices import is_ampere_or_later
from structattack.engine.victims.graph import Graph
from structattack.engine.victims.graph_export import exported
from structattack.engine.victims.neural import NeuralVictim, Runner
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.quantised import quantise_encoder, quantise_module
from structattack.engine.victims.relinked import relinked
from structattack.engine.victims.sample import with_edits
from structattack.engine.victims.screen import Screen
from structattack.engine.victims.vocabulary import Forward, Vocabulary
from structattack.kernels import int8
from structattack.kernels.encoder import Encoder, attend
from structattack.kernels.linear import Dense, PackedDense, limit_kernel_cache
from structattack.kernels.precision import true_fp32

_TOLERANCE = 2e-3  # between two fp32 forms of one model, in logits; rounding gives about 2e-5
_CHECKED = 12  # sentences

Sample = list[list[str]]


@true_fp32()
def from_checkpoint(
    checkpoint: Checkpoint, options: VictimOptions, device: torch.device, sample: Sample
) -> NeuralVictim:
    limit_kernel_cache()
    model, vocabulary = checkpoint.model, checkpoint.vocabulary
    sample, pad_id = _usable(sample, vocabulary), vocabulary.tokenizer.pad_token_id
    onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()

    def runners() -> Iterator[Runner]:
        if families.is_known(model):
            encoder = _encoder(checkpoint, PackedDense if onednn else Dense, device)
            yield Runner(f"packed encoder{'' if encoder.attend is attend else ' on Triton'}, fp32", encoder, lanes=True)
        if onednn and families.is_stock(model):
            twin = relinked(model, torch.float32)
            yield replace(padded_runner(twin, pad_id, "stock module on oneDNN, fp32"), lanes=True)
        stock = padded_runner(model.to(device), pad_id, "stock module, fp32")
        yield from (stock, _alone(stock))

    victim = _first_faithful(runners(), checkpoint.forward, vocabulary, options, device, sample)
    if wants(options, "fp16", device) and victim.exact.most_rows is None:
        if isinstance(victim.exact.logits, Encoder):
            half = Runner("fp16", _encoder(checkpoint, Dense, device, torch.float16))
        else:
            half = padded_runner(copy.deepcopy(model).half(), pad_id, "fp16")
        _add_screen(victim, half, _fp16_screen, sample)
    elif wants(options, "int8", device) and victim.exact.lanes:
        _add_int8(victim, checkpoint, sample)
    return victim


@true_fp32()
def from_export(
    checkpoint: Checkpoint, fingerprint: str, options: VictimOptions, device: torch.device, sample: Sample
) -> NeuralVictim:
    limit_kernel_cache()
    vocabulary = checkpoint.vocabulary
    sample, pad_id = _usable(sample, vocabulary), vocabulary.tokenizer.pad_token_id
    runner = Graph(exported(checkpoint, fingerprint), device, pad_id).runner("ONNX Runtime, fp32")
    victim = _first_faithful([runner, _alone(runner)], checkpoint.forward, vocabulary, options, device, sample)
    if wants(options, "fp16", device) and victim.exact is runner:
        half = Graph(exported(checkpoint, fingerprint, torch.float16), device, pad_id).runner("fp16")
        _add_screen(victim, half, _fp16_screen, sample)
    elif wants(options, "int8", device) and victim.exact is runner and families.is_stock(checkpoint.model):
        _add_int8(victim, checkpoint, sample)
    return victim


def from_graph(
    graph: Graph, vocabulary: Vocabulary, options: VictimOptions, device: torch.device, sample: Sample
) -> NeuralVictim:
    runner = graph.runner("ONNX Runtime")
    runners = [_alone(runner)] if graph.depends_on_batch() else [runner, _alone(runner)]
    return _first_faithful(runners, graph.forward, vocabulary, options, device, _usable(sample, vocabulary))


def wants(options: VictimOptions, precision: str, device: torch.device) -> bool:
    return options.precision in ("auto", precision) and (precision == "fp16") == (device.type == "cuda")


def _usable(sample: Sample, vocabulary: Vocabulary) -> Sample:
    def shortened(words: list[str]) -> list[str]:
        while words and len(vocabulary.tokenize(words)[0]["input_ids"]) > vocabulary.max_length:
            words = words[: len(words) // 2]
        return words

    usable = [words for words in map(shortened, with_edits(sample, vocabulary.mask_word)) if words]
    if len(usable) < 2:
        raise UserError(f"A limit of {vocabulary.max_length} tokens leaves no room for a sentence.")
    return usable


def _alone(runner: Runner) -> Runner:
    return replace(runner, name=f"{runner.name}, one sentence a call", most_rows=1)


def _encoder(
    checkpoint: Checkpoint, linear: families.MakeLinear, device: torch.device, dtype: torch.dtype = torch.float32
) -> Encoder:
    encoder = families.build_encoder(checkpoint.model, linear, device, dtype)
    if is_ampere_or_later(device):
        try:
            from structattack.kernels import fused

            fused.compile_for(device, dtype, encoder.head.weight.shape[1], encoder.heads)
        except Exception:  # Without Triton or a C compiler, torch's own kernels do the same more slowly.
            return encoder
        return replace(encoder, attend=fused.attend, add_norm=fused.add_norm)
    return encoder


def _first_faithful(
    runners: Iterable[Runner],
    forward: Forward,
    vocabulary: Vocabulary,
    options: VictimOptions,
    device: torch.device,
    sample: Sample,
) -> NeuralVictim:
    """A victim on the first runner whose batched logits are the stock model's for each sentence alone."""
    checked = sample[:: max(1, len(sample) // _CHECKED)][:_CHECKED]
    stock = [forward(inputs)[firsts].cpu() for inputs, firsts in map(vocabulary.tokenize, checked)]
    finite = [i for i, logits in enumerate(stock) if logits.isfinite().all()]
    if not finite:
        raise UserError(f"{options.victim} gives NaN or infinite scores for every sentence tried.")
    truth, gap = torch.cat([stock[i] for i in finite]), 0.0
    for runner in runners:
        victim = NeuralVictim(vocabulary, runner, device, options.batch_tokens)
        try:
            gap = float((victim.logits([checked[i] for i in finite], runner) - truth).abs().max())
        except AttributeError:
            if not runner.lanes:
                raise
            continue  # the model reads the weights of a layer that was relinked
        if gap <= _TOLERANCE:
            victim.tie = max(victim.tie, 4 * gap)
            return victim
    raise UserError(
        f"{options.victim} gives other scores (by {gap:.3g}) when its words are tokenized one by one, or when it is "
        "asked twice. Wrap it in a function and pass --victim module:object."
    )


def _add_int8(victim: NeuralVictim, checkpoint: Checkpoint, sample: Sample) -> None:
    """Ranges come from one half of the sample and the band from the other, so that the band sees any clipping."""
    if not int8.is_supported():
        return

    def calibrate(runner: Runner) -> None:
        budget, victim.batch_tokens = victim.batch_tokens, 1 << 30
        try:
            victim.logits(sample[::2], runner)
        finally:
            victim.batch_tokens = budget

    model, exact = checkpoint.model, victim.exact.logits
    if isinstance(exact, Encoder):
        fast = quantise_encoder(model, exact, calibrate)
    elif families.is_known(model):
        fast = quantise_encoder(model, _encoder(checkpoint, Dense, victim.device), calibrate)
    else:
        try:
            fast = quantise_module(model, checkpoint.vocabulary.tokenizer.pad_token_id, calibrate)
        except AttributeError:  # the model reads the weights of a layer that was relinked
            return
    _add_screen(victim, fast, _int8_screen, sample[1::2])


def _int8_screen(typical: float, worst: float) -> Screen:
    band = max(18 * typical, 1.5 * worst)
    return Screen("int8", band, confirms_hits=True, cost=0.3, audit_share=0.005, safety=1.25)


def _fp16_screen(typical: float, worst: float) -> Screen:
    band = max(25 * typical, 3 * worst)
    return Screen("fp16", band, confirms_hits=False, cost=0.1, audit_share=0.0005, safety=2.5)


def _add_screen(victim: NeuralVictim, fast: Runner, make: Callable[[float, float], Screen], sample: Sample) -> None:
    """Set the band from the error in the margin between each word's two best labels. One that overflows gets none."""
    exact, screened = victim.logits(sample, victim.exact), victim.logits(sample, fast)
    finite = exact.isfinite().all(1)
    shifts = (screened - exact)[finite].gather(1, exact[finite].topk(2).indices)
    errors = (shifts[:, 0] - shifts[:, 1]).abs()
    if len(errors) and errors.isfinite().all():
        victim.fast, victim.screen = fast, make(float(errors.square().mean().sqrt()), float(errors.max()))
