"""Load a transformers token classifier as it is: stock modules, fp32, every weight accounted for."""

import copy
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from structattack.engine.errors import UserError
from structattack.engine.victims.families import padding_offset
from structattack.engine.victims.locate import Location, keep_private
from structattack.engine.victims.neural import Runner
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.vocabulary import Vocabulary, read_vocabulary
from structattack.kernels.precision import true_fp32
from structattack.kernels.splice import Batch, pad

# Left over from pretraining; no token classifier uses them.
_IDLE_WEIGHTS = re.compile(r"pooler\.|position_ids$|^(cls|lm_head|lm_predictions|mask_predictions|vocab_\w+)\.")
STRETCH = 1.25


@dataclass(frozen=True)
class Checkpoint:
    model: Any
    vocabulary: Vocabulary

    @true_fp32()
    def forward(self, inputs: dict[str, list[int]]) -> Tensor:
        tensors = {name: torch.tensor([values], device=self.model.device) for name, values in inputs.items()}
        return self.model(**tensors).logits[0]


def padded_runner(model: Any, pad_id: int | None, name: str) -> Runner:
    def logits(batch: Batch) -> Tensor:
        ids, mask, read = pad(batch, pad_id or 0, int(batch.lengths[-1]))
        return model(input_ids=ids, attention_mask=mask).logits.flatten(0, 1).index_select(0, read).float()

    return Runner(name, logits, stretch=STRETCH)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """What its load report says is checked here and turned into errors."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """Otherwise a model that is loaded here fetches native code from the Hub when it changes mode on a GPU.

    The variable is put back, because while it is set, models that were loaded without it raise as they change mode.
    """
    before = os.environ.get("USE_HUB_KERNELS")
    os.environ["USE_HUB_KERNELS"] = "0"
    try:
        yield
    finally:
        if before is None:
            del os.environ["USE_HUB_KERNELS"]
        else:
            os.environ["USE_HUB_KERNELS"] = before


def load_tokenizer(name: str, revision: str | None, options: VictimOptions | None, **settings: Any) -> Any:
    """`options` is None, here and below, for a command that has none of them: nothing is trusted or advised."""
    if options and options.tokenizer:
        name, revision = options.tokenizer, None
    advice = " Name the tokenizer with --tokenizer." if options else ""
    try:
        tokenizer = _from_pretrained("AutoTokenizer", name, revision, options, **settings)
    except UserError as error:
        raise UserError(f"{error}{advice}") from None
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:  # what transformers builds when the files are missing
        raise UserError(f"{name} has no tokenizer files.{advice}")
    return tokenizer


def load_config(location: Location) -> Any:
    return _from_pretrained("AutoConfig", location.name, location.revision, None)


def load_pretrained(
    kind: str, location: Location, options: VictimOptions | None, **settings: Any
) -> tuple[Any, dict[str, Any]]:
    """The model of transformers' auto class `kind`, and its report of missing and unexpected weights."""
    safe = {"dtype": torch.float32, "weights_only": not (options and options.trust_model), "output_loading_info": True}
    return _from_pretrained(kind, location.name, location.revision, options, **safe, **settings)


def _from_pretrained(kind: str, name: str, revision: str | None, options: VictimOptions | None, **settings: Any) -> Any:
    keep_private()
    import transformers

    trusted = bool(options and options.trust_model)
    try:
        with quiet_transformers(), _without_hub_kernels():
            loader = getattr(transformers, kind)
            return loader.from_pretrained(name, revision=revision, trust_remote_code=trusted, **settings)
    except Exception as error:
        cause = _cause(error)
        if not trusted and re.search("custom code|weights.only", str(error), re.IGNORECASE):
            advice = " If you trust it, pass --trust-model." if options else ""
            cause = f"it needs its own code or an unsafe pickle.{advice}"
        what = f"a tokenizer from {name}" if kind == "AutoTokenizer" else name
        raise UserError(f"Cannot load {what}: {cause}") from None


def load_checkpoint(location: Location, options: VictimOptions) -> Checkpoint:
    model, report = load_pretrained("AutoModelForTokenClassification", location, options)
    _check_weights(location.name, report)
    return _checkpoint(model, load_tokenizer(location.name, location.revision, options), options)


def adopt_checkpoint(model: Any, tokenizer: Any, options: VictimOptions) -> Checkpoint:
    """Work on copies, so that the caller's model keeps its mode, device and precision."""
    own = load_tokenizer(model.name_or_path, None, options) if tokenizer is None else copy.deepcopy(tokenizer)
    model = copy.deepcopy(model).float().requires_grad_(False)
    if getattr(model, "use_kernels", False):  # It would fetch them from the Hub as it changes mode on a GPU.
        model.use_kernels = False
    return _checkpoint(model, own, options)


def stated_labels(id2label: dict[Any, str] | None) -> list[str] | None:
    return [id2label[key] for key in sorted(id2label, key=int)] if id2label else None


def position_limit(model: Any) -> int | None:
    """The most tokens that the model can number, if it says."""
    limit, offset = getattr(model.config, "max_position_embeddings", None) or 0, padding_offset(model)
    return limit - (0 if offset is None else offset + 1) if limit > 0 else None


def _checkpoint(model: Any, tokenizer: Any, options: VictimOptions) -> Checkpoint:
    rows = getattr(model.config, "vocab_size", None)
    if rows and len(tokenizer) > rows:
        raise UserError(f"The tokenizer has {len(tokenizer):,} tokens and {options.victim} embeds only {rows:,}.")
    labels = stated_labels(model.config.id2label)
    return Checkpoint(model.eval(), read_vocabulary(tokenizer, labels, position_limit(model), options))


def _check_weights(name: str, report: dict[str, Any]) -> None:
    custom = "To attack a model with a head of its own, wrap it in a function and pass --victim module:object."
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{name} is not a trained token classifier: it lacks {_some(missing)}. {custom}")
    if unused := sorted(key for key in report["unexpected_keys"] if not _IDLE_WEIGHTS.search(key)):
        raise UserError(f"{name} has weights that the stock classifier would ignore: {_some(unused)}. {custom}")


def _some(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _cause(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".") + "."
