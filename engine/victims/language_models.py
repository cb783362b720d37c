"""Load the language models that stand beside a victim, among them the two that score what an attack writes."""

from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from structattack.engine.errors import UserError
from structattack.engine.scoring.fluency import Fluency
from structattack.engine.scoring.meaning import LAYERS, Meaning
from structattack.engine.victims.checkpoint import load_pretrained, load_tokenizer, position_limit
from structattack.engine.victims.load import pick_device, refusing
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.sample import BUILT_IN
from structattack.engine.victims.vocabulary import for_split_words
from structattack.kernels.encoder import Affine
from structattack.kernels.int8 import RowwiseInt8, Spread
from structattack.kernels.linear import Dense, PackedDense


class FrozenLinear(nn.Module):
    """A product in `dtype` between fp32 tensors. On a CPU it runs on oneDNN, with the weight laid out once."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        affine = Affine(weight.detach().contiguous(), weight.new_zeros(len(weight)) if bias is None else bias.detach())
        packs = weight.device.type == "cpu" and torch.backends.mkldnn.is_available()
        self._dense = (PackedDense if packs else Dense)(affine.to(weight.device, dtype), False)
        self._dtype = dtype

    def forward(self, x: Tensor) -> Tensor:
        return self._dense(x.to(self._dtype)).float()


class Int8Linear(nn.Module):
    """For rewards, never for a reported figure. Its first inputs calibrate it."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._affine = Affine(weight.detach(), weight.new_zeros(len(weight)) if bias is None else bias.detach())
        self._product: RowwiseInt8 | None = None

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        if self._product is None:
            (weight, bias), (self._centre, reach) = self._affine, Spread.of(rows)
            centred = Affine(weight.contiguous(), bias + weight @ self._centre)
            self._product = RowwiseInt8(centred, Spread(torch.zeros_like(reach), reach))
            del self._affine
        return self._product(rows - self._centre).unflatten(0, x.shape[:-1])


def speed_up(model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
    head = model.get_output_embeddings()
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            kind = type(child).__name__
            if kind == "NewGELUActivation":  # the same function, in one pass
                setattr(parent, name, nn.GELU("tanh"))
            elif kind in ("Linear", "Conv1D"):  # GPT-2's Conv1D is a transposed Linear
                weight = child.weight if kind == "Linear" else child.weight.t()
                if child is head and dtype != torch.float32:
                    weight = weight - weight.mean(0)  # no probability changes; GPT-2's logits near -100 would round
                fast = Int8Linear if dtype == torch.int8 else partial(FrozenLinear, dtype=dtype)
                setattr(parent, name, fast(weight, child.bias))
    if dtype == torch.int8:
        mask = tokenizer.mask_token
        words = [mask if mask and i % 7 == 3 else word for i, word in enumerate(chain.from_iterable(BUILT_IN))]
        ids = tokenizer(" ".join(words), return_tensors="pt", verbose=False)["input_ids"]
        with torch.no_grad():
            model(input_ids=ids[:, : position_limit(model)])


@refusing()
def load_stock(kind: str, location: Location, options: VictimOptions, **config: Any) -> tuple[Any, Any, int]:
    """A frozen model of transformers' auto class `kind`, its tokenizer, and the most tokens that it takes."""
    if location.kind not in ("hub", "folder"):
        raise UserError(f"{location.name} is not a transformers model; give a Hub name or a folder.")
    model, report = load_pretrained(kind, location, options, **config)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise UserError(f"{location.name} cannot serve as {kind}: it lacks {', '.join(missing[:4])}.")
    model.eval().requires_grad_(False).to(pick_device(options))
    return model, load_tokenizer(location.name, location.revision, options), position_limit(model) or 512


def load_language_model(
    kind: str, location: Location, options: VictimOptions, dtype: torch.dtype = torch.float32, **config: Any
) -> tuple[Any, Any, int]:
    """As `load_stock`, with its linear layers made fast."""
    model, tokenizer, limit = load_stock(kind, location, options, **config)
    speed_up(model, tokenizer, dtype)
    return model, tokenizer, limit


def load_fluency(location: Location, options: VictimOptions, dtype: torch.dtype = torch.float32) -> Fluency:
    model, tokenizer, limit = load_language_model("AutoModelForCausalLM", location, options, dtype)
    if getattr(model.config, "is_decoder", None) is False and tokenizer.mask_token:
        raise UserError(f"--fluency-model {location.name} is a masked model; perplexity needs a causal one.")
    return Fluency(model, tokenizer, limit)


def load_meaning(
    location: Location, options: VictimOptions, layer: int | None, dtype: torch.dtype = torch.float32
) -> Meaning:
    layer = layer or LAYERS.get(location.name.rpartition("/")[2])
    if layer is None:
        raise UserError(f"BERTScore has no usual layer for {location.name}. Name one with --meaning-layer.")
    model, tokenizer, limit = load_language_model("AutoModel", location, options, dtype, num_hidden_layers=layer)
    return Meaning(model, for_split_words(tokenizer), limit)  # with the leading space that BERTScore asks for
