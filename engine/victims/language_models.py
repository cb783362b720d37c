"""Load the language models that stand beside a victim, among them the two that score what an attack writes."""

from itertools import chain
from typing import Any

import torch

from structattack.engine.errors import UserError
from structattack.engine.scoring.fluency import Fluency
from structattack.engine.scoring.meaning import LAYERS, Meaning
from structattack.engine.victims.checkpoint import load_pretrained, load_tokenizer, position_limit
from structattack.engine.victims.load import pick_device, refusing
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.relinked import relink
from structattack.engine.victims.sample import BUILT_IN
from structattack.engine.victims.split_words import for_split_words


def speed_up(model: Any, tokenizer: Any, dtype: torch.dtype) -> None:
    relink(model, dtype, model.get_output_embeddings())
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
