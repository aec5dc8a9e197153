"""The onnx.backend interface. Options of `prepare` and `run_model` go to `tempra.build`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

import tempra


class TempraRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, engine: tempra.Engine) -> None:
        self.engine = engine
        self._outputs = base.namedtupledict("Outputs", [info.name for info in engine.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list or a dict. The outputs can be indexed by position or by name."""
        if isinstance(inputs, Mapping):
            named = self.engine.run(inputs)
            return self._outputs(*(named[info.name] for info in self.engine.outputs))
        outputs = self.engine(*inputs) if isinstance(inputs, Sequence) else self.engine(inputs)
        return self._outputs(*outputs) if isinstance(outputs, tuple) else self._outputs(outputs)


class TempraBackend(base.Backend):
    """Devices are "CPU", "CUDA" and "CUDA:N"."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TempraRep:
        return TempraRep(tempra.build(model, device.lower(), **kwargs))

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, in the operator set `opset_version` or else the newest."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in inputs.items()}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [
                onnx.helper.make_tensor_value_info(
                    name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in arrays.items()
            ],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.shape_inference.infer_shapes(onnx.helper.make_model(graph, opset_imports=[opset]))
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        name = device.lower()
        return ("cuda:0" if name == "cuda" else name) in tempra.devices()


is_compatible = TempraBackend.is_compatible
prepare = TempraBackend.prepare
run_model = TempraBackend.run_model
run_node = TempraBackend.run_node
supports_device = TempraBackend.supports_device
