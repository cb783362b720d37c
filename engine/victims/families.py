"""Build the packed encoder from the weights of a transformers model of a known family."""

from collections.abc import Callable
from typing import Any

import torch

from structattack.kernels.encoder import Affine, Encoder, Layer, Linear
from structattack.kernels.linear import Dense

MakeLinear = Callable[[Affine, bool], Linear]

_BERT = {
    "layer": "encoder.layer",
    "q": "attention.self.query",
    "k": "attention.self.key",
    "v": "attention.self.value",
    "merge": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "up": "intermediate.dense",
    "down": "output.dense",
    "output_norm": "output.LayerNorm",
}
_DISTILBERT = {
    "layer": "transformer.layer",
    "q": "attention.q_lin",
    "k": "attention.k_lin",
    "v": "attention.v_lin",
    "merge": "attention.out_lin",
    "attention_norm": "sa_layer_norm",
    "up": "ffn.lin1",
    "down": "ffn.lin2",
    "output_norm": "output_layer_norm",
}
_NAMES = {
    "BertForTokenClassification": _BERT,
    "CamembertForTokenClassification": _BERT,
    "DistilBertForTokenClassification": _DISTILBERT,
    "ElectraForTokenClassification": _BERT,
    "RobertaForTokenClassification": _BERT,
    "XLMRobertaForTokenClassification": _BERT,
}


def is_stock(model: Any) -> bool:
    """A subclass, an adapter or a hook may compute anything."""
    return all(
        type(module).__module__.startswith(("transformers.", "torch.nn."))
        and not (module._forward_hooks or module._forward_pre_hooks)
        for module in model.modules()
    )


def is_known(model: Any) -> bool:
    config = model.config
    return (
        type(model).__name__ in _NAMES
        and is_stock(model)
        and getattr(config, "hidden_act", getattr(config, "activation", None)) == "gelu"
        and not getattr(config, "is_decoder", False)
    )


def padding_offset(model: Any) -> int | None:
    """The id from which RoBERTa and its kin number their positions."""
    return getattr(getattr(model.base_model, "embeddings", None), "padding_idx", None)


def build_encoder(model: Any, linear: MakeLinear, device: torch.device, dtype: torch.dtype) -> Encoder:
    """`linear` is called for each layer's qkv, merge, up and down, in that order."""
    base, names = model.base_model, _NAMES[type(model).__name__]

    def affine(module: Any) -> Affine:
        return Affine(module.weight.detach(), module.bias.detach()).to(device, dtype)

    def layer(block: Any) -> Layer:
        part = {role: affine(block.get_submodule(name)) for role, name in names.items() if role != "layer"}
        qkv = Affine(*map(torch.cat, zip(part["q"], part["k"], part["v"], strict=True)))
        return Layer(
            qkv=linear(qkv, False),
            merge=linear(part["merge"], False),
            attention_norm=part["attention_norm"],
            up=linear(part["up"], True),
            down=linear(part["down"], False),
            output_norm=part["output_norm"],
        )

    embeddings = base.embeddings
    positions = embeddings.position_embeddings.weight.detach()
    if hasattr(embeddings, "token_type_embeddings"):
        positions = positions + embeddings.token_type_embeddings.weight.detach()[0]
    projection = getattr(base, "embeddings_project", None)
    return Encoder(
        words=embeddings.word_embeddings.weight.detach().to(device, dtype),
        positions=positions.to(device, dtype),
        padding_id=padding_offset(model),
        embedding_norm=affine(embeddings.LayerNorm),
        projection=Dense(affine(projection), False) if projection else None,
        layers=[layer(block) for block in base.get_submodule(names["layer"])],
        head=Affine(model.classifier.weight.detach(), model.classifier.bias.detach()).to(device, torch.float32),
        heads=model.config.num_attention_heads,
        eps=embeddings.LayerNorm.eps,
    )
