"""The language models beside a victim: one that proposes words, and two that score what comes out."""

from typing import Any

import torch
from torch import Tensor, nn

from structattack.engine.errors import UserError
from structattack.engine.scoring.encoding import batches
from structattack.engine.scoring.fluency import Fluency
from structattack.engine.scoring.meaning import LAYERS, Meaning
from structattack.engine.victims.checkpoint import load_pretrained, load_tokenizer, position_limit
from structattack.engine.victims.lexicon import Lexicon
from structattack.engine.victims.load import pick_device, refusing
from structattack.engine.victims.locate import Location
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.vocabulary import for_split_words
from structattack.kernels.encoder import Affine
from structattack.kernels.linear import PackedDense

_FILLS = 50
_CONTEXT = 24  # words on each side of a mask


class Filler:
    gives = frozenset({"fills"})

    def __init__(self, model: Any, tokenizer: Any, limit: int) -> None:
        self._model, self._limit = model, limit
        tokenizer = for_split_words(tokenizer)
        self._lexicon, self._mask = Lexicon(tokenizer), tokenizer.mask_token
        # A fill is a piece that, as a word by itself, is encoded as that very piece.
        texts = [
            text.strip() for text in tokenizer.backend_tokenizer.decode_batch([[i] for i in range(len(tokenizer))])
        ]
        numbers = [number for number, text in enumerate(texts) if text.isalpha()]
        _, pieces, first = self._lexicon.encode([texts[number] for number in numbers])
        whole = [n for i, n in enumerate(numbers) if first[i + 1] - first[i] == 1 and pieces[first[i]] == n]
        self._whole, self._words = torch.tensor(whole, device=model.device), [texts[number] for number in whole]

    @torch.inference_mode()
    def fills(self, gaps: list[tuple[list[str], int]]) -> list[list[str]]:
        """For each sentence and position, the likeliest whole words to stand there, best first."""
        rows, masks = zip(*(self._masked(words, at) for words, at in gaps), strict=True)
        found: list[list[str]] = [[] for _ in gaps]
        for bucket, ids, mask in batches(self._model, list(rows)):
            wanted = torch.arange(len(bucket)), torch.tensor([masks[row] for row in bucket])

            def keep_masks(module: nn.Module, inputs: Any, output: Any, wanted: Any = wanted) -> None:
                """The vocabulary's projection is a third of the work, and only the mask needs it."""
                output.last_hidden_state = output.last_hidden_state[wanted][:, None]

            with self._model.base_model.register_forward_hook(keep_masks):
                logits = self._model(input_ids=ids, attention_mask=mask).logits[:, 0, self._whole]
            for row, best in zip(bucket, logits.topk(min(_FILLS, len(self._words))).indices.tolist(), strict=True):
                found[row] = [self._words[number] for number in best]
        return found

    def _masked(self, words: list[str], at: int) -> tuple[list[int], int]:
        """The ids, or none if even the nearest words are too long, and where the mask is."""
        before, lexicon = words[max(at - _CONTEXT, 0) : at], self._lexicon
        _, pieces, first = lexicon.encode([*before, self._mask, *words[at + 1 : at + 1 + _CONTEXT]])
        ids = [*lexicon.opening, *pieces[: first[-1]].tolist(), *lexicon.closing]
        return ids if len(ids) <= self._limit else [], len(lexicon.opening) + int(first[len(before)])


class _Packed(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._dense = PackedDense(Affine(weight, weight.new_zeros(len(weight)) if bias is None else bias), False)

    def forward(self, x: Tensor) -> Tensor:
        return self._dense(x)


def _pack_linears(model: nn.Module) -> None:
    """The same fp32 products on oneDNN, with each weight laid out once."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child).__name__ in ("Linear", "Conv1D"):  # GPT-2's Conv1D is a transposed Linear
                weight = child.weight if isinstance(child, nn.Linear) else child.weight.t()  # type: ignore[operator]
                setattr(parent, name, _Packed(weight.detach().contiguous(), child.bias))  # type: ignore[arg-type]


@refusing()
def _load(kind: str, location: Location, options: VictimOptions, **config: Any) -> tuple[Any, Any, int]:
    if location.kind not in ("hub", "folder"):
        raise UserError(f"{location.name} is not a transformers model; give a Hub name or a folder.")
    model, report = load_pretrained(kind, location, options, **config)
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise UserError(f"{location.name} cannot serve as {kind}: it lacks {', '.join(missing[:4])}.")
    device = pick_device(options)
    model.eval().requires_grad_(False).to(device)
    if device.type == "cpu" and torch.backends.mkldnn.is_available():
        _pack_linears(model)
    return model, load_tokenizer(location.name, location.revision, options), position_limit(model) or 512


def load_filler(location: Location, options: VictimOptions) -> Filler:
    return Filler(*_load("AutoModelForMaskedLM", location, options))


def load_fluency(location: Location, options: VictimOptions) -> Fluency:
    model, tokenizer, limit = _load("AutoModelForCausalLM", location, options)
    if getattr(model.config, "is_decoder", None) is False and tokenizer.mask_token:
        raise UserError(f"--fluency-model {location.name} is a masked model; perplexity needs a causal one.")
    return Fluency(model, tokenizer, limit)


def load_meaning(location: Location, options: VictimOptions, layer: int | None) -> Meaning:
    layer = layer or LAYERS.get(location.name.rpartition("/")[2])
    if layer is None:
        raise UserError(f"BERTScore has no usual layer for {location.name}. Name one with --meaning-layer.")
    model, tokenizer, limit = _load("AutoModel", location, options, num_hidden_layers=layer)
    return Meaning(model, for_split_words(tokenizer), limit)  # with the leading space that BERTScore asks for
