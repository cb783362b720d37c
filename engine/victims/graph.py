"""An ONNX graph, fed by its own names, types and shapes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch
import torch.nn.functional as F
from torch import Tensor

from structattack.engine.errors import UserError
from structattack.engine.victims.checkpoint import STRETCH, load_tokenizer, stated_labels
from structattack.engine.victims.graph_session import open_session
from structattack.engine.victims.locate import graph_home
from structattack.engine.victims.neural import Runner
from structattack.engine.victims.options import VictimOptions
from structattack.engine.victims.vocabulary import Vocabulary, read_vocabulary
from structattack.kernels.splice import Batch, pad

_TYPES = {
    "tensor(int64)": (torch.int64, np.int64),
    "tensor(int32)": (torch.int32, np.int32),
    "tensor(bool)": (torch.bool, np.bool_),
    "tensor(float)": (torch.float32, np.float32),
    "tensor(float16)": (torch.float16, np.float16),
}
_ROBERTA_LIKE = ("roberta", "xlm-roberta", "camembert", "longformer", "mpnet")


class Graph:
    def __init__(self, path: str | Path, device: torch.device, pad_id: int | None) -> None:
        self.path, self.device, self.pad_id = path, device, pad_id or 0
        self._session = open_session(path, device)
        self._inputs = [(node.name, _role(node, path), *_TYPES[node.type]) for node in self._session.get_inputs()]
        roles = [role for _, role, *_ in self._inputs]
        if roles.count("ids") != 1:
            raise UserError(f"{path} has no single input for token ids among {[name for name, *_ in self._inputs]}.")
        self.masked = "mask" in roles
        shape = self._session.get_inputs()[roles.index("ids")].shape
        self.rows, self.length = (size if isinstance(size, int) and size > 0 else None for size in shape)
        outputs = [node for node in self._session.get_outputs() if len(node.shape) == 3 and node.type in _TYPES]
        self._output = next((node for node in outputs if node.name == "logits"), outputs[0] if outputs else None)
        if self._output is None:
            raise UserError(f"{path} has no output of shape [batch, tokens, labels].")
        self._name, self._dtypes = self._output.name, _TYPES[self._output.type]
        self.width: int | None = self._output.shape[2] if isinstance(self._output.shape[2], int) else None

    def runner(self, name: str) -> Runner:
        def logits(batch: Batch) -> Tensor:
            ids, mask, read = pad(batch, self.pad_id, self.length or int(batch.lengths[-1]))
            return self(ids, mask).flatten(0, 1).index_select(0, read).float()

        stretch = None if self.length else STRETCH if self.masked else 1.0
        return Runner(name, logits, most_rows=self.rows, stretch=stretch)

    def forward(self, inputs: dict[str, list[int]]) -> Tensor:
        ids = torch.tensor([inputs["input_ids"]], device=self.device)
        room = (0, (self.length or ids.shape[1]) - ids.shape[1])
        return self(F.pad(ids, room, value=self.pad_id), F.pad(torch.ones_like(ids), room))[0].float()

    def __call__(self, ids: Tensor, mask: Tensor) -> Tensor:
        rows = len(ids)
        if self.rows and rows < self.rows:  # copies of a row change no activation's range, as padding would
            filled = torch.arange(self.rows, device=ids.device) % rows
            ids, mask = ids[filled], mask[filled]
        by_role = {"ids": ids, "mask": mask, "types": torch.zeros_like(ids)}
        feed = {name: by_role[role].to(dtype).contiguous() for name, role, dtype, _ in self._inputs}
        if self.device.type == "cpu" or self.width is None:
            (out,) = self._session.run([self._name], {name: x.cpu().numpy() for name, x in feed.items()})
            self.width = out.shape[2]
            return torch.from_numpy(out[:rows]).to(self.device)
        return self._run_bound(feed, (*ids.shape, self.width))[:rows]

    def _run_bound(self, feed: dict[str, Tensor], shape: tuple[int, ...]) -> Tensor:
        """IO binding: ONNX Runtime reads and writes torch's own GPU memory, on its own stream."""
        binding, index = self._session.io_binding(), self.device.index or 0
        out = torch.empty(shape, dtype=self._dtypes[0], device=self.device)
        for name, _, _, element in self._inputs:
            binding.bind_input(name, "cuda", index, element, tuple(feed[name].shape), feed[name].data_ptr())
        binding.bind_output(self._name, "cuda", index, self._dtypes[1], shape, out.data_ptr())
        torch.cuda.current_stream(self.device).synchronize()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return out

    def depends_on_batch(self) -> bool:
        """Whether activations are quantised with one scale for the whole batch, or computed in half precision."""
        import onnx

        graph = onnx.load(self.path, load_external_data=False).graph
        halves = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
        return any("Quantize" in kind or kind == "QAttention" for kind in _operators(graph)) or any(
            weight.data_type in halves for weight in graph.initializer
        )


def load_graph(path: str, options: VictimOptions, device: torch.device) -> tuple[Graph, Vocabulary]:
    home = graph_home(Path(path))
    if options.tokenizer and not (home / "config.json").is_file():
        home = Path(options.tokenizer)
    config = _read_config(home / "config.json", options)
    tokenizer = load_tokenizer(str(home), None, options)
    graph = Graph(path, device, tokenizer.pad_token_id)
    limit = config.get("max_position_embeddings")
    if limit and config.get("model_type") in _ROBERTA_LIKE:
        limit -= config.get("pad_token_id", 1) + 1
    vocabulary = read_vocabulary(tokenizer, stated_labels(config.get("id2label")), graph.length or limit, options)
    graph.forward(vocabulary.tokenize(["a"])[0])
    if graph.width != len(vocabulary.labels):
        raise UserError(f"{path} gives {graph.width} scores a token for {len(vocabulary.labels)} labels; see --labels.")
    return graph, vocabulary


def _read_config(path: Path, options: VictimOptions) -> dict[str, Any]:
    try:
        return orjson.loads(path.read_bytes()) if path.is_file() else {}
    except orjson.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: {error.msg}, so {options.victim} has no labels.") from None


def _role(node: Any, path: str | Path) -> str:
    name = node.name.lower()
    if node.type in _TYPES and len(node.shape) == 2 and "position" not in name:
        if "mask" in name:
            return "mask"
        if "type" in name or "segment" in name:
            return "types"
        if "int" in node.type:
            return "ids"
    raise UserError(
        f"{path} has an input {node.name} ({node.type}, {node.shape}) that is not token ids, an attention mask or "
        "token types. Wrap the graph in a function and pass --victim module:object."
    )


def _operators(graph: Any) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _operators(attribute.g)
