"""A real cross-encoder: its publisher's weights, under BERT's arithmetic written out as an ONNX graph."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import snapshot_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

REPOSITORY = "cross-encoder/ms-marco-MiniLM-L6-v2"
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class _Bert:
    def __init__(self, config, weights):
        self.config, self.weights, self.nodes, self.constants = config, weights, [], []

    def op(self, kind, *inputs, **attributes):
        """An input is the name of an earlier result, or else a constant."""
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"result{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def dense(self, name, x):
        return self.op("Add", self.op("MatMul", x, self.weights[f"{name}.weight"].T), self.weights[f"{name}.bias"])

    def normed(self, name, *summands):
        scale, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        total = self.op("Sum", *summands)
        return self.op("LayerNormalization", total, scale, bias, epsilon=self.config["layer_norm_eps"])

    def embedded(self):
        positions = self.op("CumSum", "attention_mask", 1, exclusive=1)
        indexes = {"word": "input_ids", "token_type": "token_type_ids", "position": positions}
        tables = {kind: self.weights[f"bert.embeddings.{kind}_embeddings.weight"] for kind in indexes}
        return self.normed("bert.embeddings", *(self.op("Gather", tables[kind], indexes[kind]) for kind in indexes))

    def layer(self, name, x, padding):
        op, heads = self.op, self.config["num_attention_heads"]

        def split(part, order):
            projected = self.dense(f"{name}.attention.self.{part}", x)
            return op("Transpose", op("Reshape", projected, [0, 0, heads, -1]), perm=order)

        scores = op("MatMul", split("query", [0, 2, 1, 3]), split("key", [0, 2, 3, 1]))
        scores = op("Add", op("Div", scores, np.float32((self.config["hidden_size"] / heads) ** 0.5)), padding)
        mixed = op("MatMul", op("Softmax", scores), split("value", [0, 2, 1, 3]))
        joined = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
        x = self.normed(f"{name}.attention.output", x, self.dense(f"{name}.attention.output.dense", joined))
        widened = op("Gelu", self.dense(f"{name}.intermediate.dense", x))
        return self.normed(f"{name}.output", x, self.dense(f"{name}.output.dense", widened))

    def model(self):
        op, x = self.op, self.embedded()
        padding = op("Unsqueeze", op("Log", op("Cast", "attention_mask", to=TensorProto.FLOAT)), [1, 2])
        for number in range(self.config["num_hidden_layers"]):
            x = self.layer(f"bert.encoder.layer.{number}", x, padding)
        score = self.dense("classifier", op("Tanh", self.dense("bert.pooler.dense", op("Gather", x, 0, axis=1))))
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]) for name in _INPUTS]
        outputs = [helper.make_tensor_value_info(score, TensorProto.FLOAT, ["texts", 1])]
        graph = helper.make_graph(self.nodes, "bert", inputs, outputs, self.constants)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])


def write_cross_encoder(folder):
    try:
        source = Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "model.safetensors"]))
    except OSError as error:
        pytest.skip(f"{REPOSITORY} could not be fetched: {error}")
    (folder / "onnx").mkdir(parents=True)
    for settings in source.glob("*.json"):
        shutil.copyfile(settings, folder / settings.name)
    bert = _Bert(json.loads((source / "config.json").read_text()), load_file(source / "model.safetensors"))
    onnx.save(bert.model(), folder / "onnx/model.onnx")
