"""CPU inference of frozen networks with ONNX Runtime, which is faster there than torch.

Each graph is traced once from its torch module and cached. Torch runs every call that the graph does not cover, and
all calls if onnxruntime is not installed or the export fails.
"""

import hashlib
import inspect
import logging
import os
import re
import tempfile
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import torch
from filelock import FileLock
from rich.console import Console
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from transformers import Dinov2Model

from hf_tryon.models.devices import get_first_line
from hf_tryon.models.pose import BlazePoseModel
from hf_tryon.models.pose.fetch import get_cache_directory

logger = logging.getLogger(__name__)

# Graphs are pruned by last use, not by version, because several installations can share one cache.
MAX_UNUSED_GRAPH_AGE_S = 7 * 24 * 3600
INT8_ENCODER_NODES = r"/layer\.[1-9].*MatMul"  # layer 0 would cause 60% of the error of the features


def accelerate_networks(pose_model: BlazePoseModel, encoder: Dinov2Model) -> BlazePoseModel:
    """Run `pose_model` and the transformer layers of `encoder` with ONNX Runtime, if they are on the CPU in float32.

    The weights must not change afterwards. `encoder.encoder` is replaced in place.

    Returns:
        The module to call in place of `pose_model`.
    """
    is_supported = pose_model.device.type == "cpu" and pose_model.dtype == torch.float32
    if not is_supported or isinstance(pose_model, OnnxModule) or find_spec("onnxruntime") is None:
        return pose_model
    image_size = pose_model.config.image_size
    hidden_size = encoder.config.hidden_size
    try:
        onnx_pose_model = OnnxModule(pose_model, torch.zeros(1, 3, image_size, image_size))
        onnx_layers = OnnxModule(
            get_torch_module(encoder.encoder),  # already wrapped if two pipelines share it
            torch.zeros(1, 5, hidden_size),
            forward_options={"attention_mask": None, "output_hidden_states": True},
            dynamic_axes=[1],
            int8_nodes=INT8_ENCODER_NODES,
        )
    except Exception as error:  # neither the exporter nor the runtime has a common exception type
        logger.warning("The ONNX export failed, so torch runs the networks, more slowly: %s", get_first_line(error))
        return pose_model
    encoder.encoder = cast(Any, onnx_layers)
    return cast(BlazePoseModel, onnx_pose_model)


def get_torch_module(module: nn.Module) -> nn.Module:
    """Return the module that an `OnnxModule` wraps, or else `module` itself."""
    return module.module if isinstance(module, OnnxModule) else module


class OnnxModule(nn.Module):
    """Wraps a frozen `module` and exposes its attributes, as the result of `torch.compile` does.

    Args:
        module: The module to export. Its `forward` takes one tensor and `forward_options`.
        example_input: A tensor with the shape, dtype and device that the graph accepts.
        forward_options: The keyword arguments that the graph is traced with.
        dynamic_axes: The axes of the input whose length may differ from that of `example_input`.
        int8_nodes: A regular expression for the names of the nodes to quantize.
    """

    def __init__(
        self,
        module: nn.Module,
        example_input: Tensor,
        forward_options: Mapping[str, Any] | None = None,
        dynamic_axes: Sequence[int] = (),
        int8_nodes: str | None = None,
    ) -> None:
        super().__init__()
        self.module = module
        self.training = module.training
        self.example_input = example_input
        self.forward_options = dict(forward_options or {})
        self.dynamic_axes = list(dynamic_axes)
        self.int8_nodes = int8_nodes
        self._load_graph()

    def forward(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Any:
        matches_graph = (
            self.session is not None
            and not args
            and kwargs == self.forward_options
            and self._get_signature(inputs) == self._get_signature(self.example_input)
        )
        if not matches_graph or inputs.requires_grad:
            return self.module(inputs, *args, **kwargs)
        outputs = self.session.run(None, {"inputs": inputs.contiguous().numpy()})
        return pytree.tree_unflatten(map(torch.from_numpy, outputs), self.output_structure)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("__"):  # the pickle and copy protocols belong to the wrapper
                raise
            return getattr(super().__getattr__("module"), name)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the inference session, which cannot be pickled."""
        return super().__getstate__() | {"session": None, "output_structure": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        try:
            self._load_graph()
        except Exception as error:
            logger.warning("The ONNX graph could not be restored, so torch runs the network: %s", get_first_line(error))

    def _load_graph(self) -> None:
        with torch.no_grad():
            self.output_structure = pytree.tree_structure(self.module(self.example_input, **self.forward_options))
        graph_path = get_cache_directory() / "onnx" / f"{type(self.module).__name__}-{self._compute_digest()}.onnx"
        was_cached = graph_path.exists()
        try:
            self.session = self._create_session(graph_path)
        except Exception:
            if not was_cached:
                raise
            graph_path.unlink(missing_ok=True)  # truncated, for example by a power loss
            self.session = self._create_session(graph_path)
        with suppress(OSError):  # the cache may be read-only
            graph_path.touch()
            _prune_unused_graphs(graph_path.parent)

    def _create_session(self, graph_path: Path) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # the import starts an uploader otherwise, which no later call stops
        import onnxruntime

        if not graph_path.exists():
            graph_path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{graph_path}.lock"), tempfile.TemporaryDirectory(dir=graph_path.parent) as directory:
                if not graph_path.exists():  # another process may have exported it while holding the lock
                    temporary_path = Path(directory, graph_path.name)
                    self._export_graph(temporary_path)
                    temporary_path.rename(graph_path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # These would keep an allocation plan for every length, and the memory of the longest.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = not self.dynamic_axes
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other threads need the cores
        return onnxruntime.InferenceSession(graph_path, options, providers=["CPUExecutionProvider"])

    def _get_signature(self, inputs: Tensor) -> tuple[object, ...]:
        static_shape = [length for axis, length in enumerate(inputs.shape) if axis not in self.dynamic_axes]
        return inputs.device, inputs.dtype, *static_shape

    def _compute_digest(self) -> str:
        """Hash everything that the graph depends on, so that a stale graph is never used."""
        versions = torch.__version__, version("onnxruntime"), version("transformers")
        settings = self._get_signature(self.example_input), self.forward_options, self.int8_nodes
        digest = hashlib.sha256(repr((versions, settings)).encode())
        digest.update(Path(inspect.getfile(type(self.module))).read_bytes())
        for tensor in self.module.state_dict().values():
            digest.update(tensor.contiguous().numpy().data)
        return digest.hexdigest()[:16]

    def _export_graph(self, graph_path: Path) -> None:
        import onnx
        from onnxruntime.quantization import quantize_dynamic

        with Console(stderr=True).status("Exporting the networks for this CPU (once)"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _FlatOutputAdapter(self.module, self.forward_options).eval(),
                (self.example_input,),
                graph_path,
                input_names=["inputs"],
                dynamic_axes={"inputs": self.dynamic_axes},
                dynamo=False,  # the tracing exporter is many times faster
            )
            if self.int8_nodes:
                nodes = onnx.load(graph_path).graph.node
                names = [node.name for node in nodes if re.search(self.int8_nodes, node.name)]
                options = {"per_channel": True, "reduce_range": True}  # sums of 8-bit products overflow without VNNI
                null_handler = logging.NullHandler()  # keeps the quantizer from configuring the root logger
                logging.root.addHandler(null_handler)
                try:
                    quantize_dynamic(graph_path, graph_path, ["MatMul"], nodes_to_quantize=names, **options)
                finally:
                    logging.root.removeHandler(null_handler)


class _FlatOutputAdapter(nn.Module):
    """Returns the nested outputs of `module` as the flat list that the exporter needs."""

    def __init__(self, module: nn.Module, forward_options: Mapping[str, Any]) -> None:
        super().__init__()
        self.module = module
        self.forward_options = forward_options

    def forward(self, inputs: Tensor) -> list[Tensor]:
        return [output.clone() for output in pytree.tree_leaves(self.module(inputs, **self.forward_options))]


def _prune_unused_graphs(graph_directory: Path) -> None:
    for graph_path in graph_directory.glob("*.onnx"):
        if time.time() - graph_path.stat().st_mtime > MAX_UNUSED_GRAPH_AGE_S:
            graph_path.unlink()
            Path(f"{graph_path}.lock").unlink(missing_ok=True)
