"""A real, small language model behind llama.cpp's server. It is fetched once, into the user's cache."""

import asyncio
import json
import os
import struct
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import gguf
import numpy
import pytest
from huggingface_hub import hf_hub_download

from sealflow.activities.programs import find_program
from sealflow.settings.config import Config
from tests.support.processes import free_port
from tests.support.runs import eventually

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TEMPLATE = """
{%- if tools -%}
<|im_start|>system
You call functions. Functions: {% for tool in tools %}{{ tool.function | tojson }}{% endfor %}<|im_end|>
<|im_start|>user
How many people live in Rome?<|im_end|>
<|im_start|>assistant
<tool_call>{"name": "population", "arguments": {"city": "Rome"}}</tool_call><|im_end|>
<|im_start|>user
2800000<|im_end|>
<|im_start|>assistant
It has 2800000 people.<|im_end|>
{% endif -%}
{%- for message in messages -%}
<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] -%}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>
{%- endfor %}<|im_end|>
{% if message.role == 'system' and 'JSON' in message.content -%}
<|im_start|>user
What is the capital of Italy?<|im_end|>
<|im_start|>assistant
{"capital": "Rome"}<|im_end|>
<|im_start|>user
What is the capital of Spain?<|im_end|>
<|im_start|>assistant
{"capital": "Madrid"}<|im_end|>
{% endif -%}
{%- endfor -%}
{%- if add_generation_prompt -%}
<|im_start|>assistant
{% endif -%}
"""
"""The model's own template has no tools, and a model this small needs an example of a call, and of JSON."""


def _settings(name):
    return json.loads(Path(hf_hub_download(REPOSITORY, name)).read_text(encoding="utf-8"))


def _tensors():
    """The weights are bfloat16 in a safetensors file. Reading them here spares us PyTorch."""
    data = numpy.memmap(hf_hub_download(REPOSITORY, "model.safetensors"), mode="r")
    (length,) = struct.unpack("<Q", data[:8])
    for name, entry in json.loads(bytes(data[8 : 8 + length])).items():
        if name != "__metadata__":
            start, end = (8 + length + offset for offset in entry["data_offsets"])
            widened = data[start:end].view(numpy.uint16).astype(numpy.uint32) << 16
            yield name, widened.view(numpy.float32).reshape(entry["shape"])


def _convert(target):
    model, tokenizer = _settings("config.json"), _settings("tokenizer.json")
    heads = {"q_proj": model["num_attention_heads"], "k_proj": model["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(model["num_hidden_layers"])
    writer.add_context_length(model["max_position_embeddings"])
    writer.add_embedding_length(model["hidden_size"])
    writer.add_feed_forward_length(model["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(model["rope_theta"])
    writer.add_layer_norm_rms_eps(model["rms_norm_eps"])

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(model["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_settings("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model["num_hidden_layers"])
    for name, tensor in _tensors():
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs the rotated dimensions in another order.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        kind = numpy.float16 if tensor.ndim > 1 else numpy.float32
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), numpy.array(tensor, kind))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _weights():
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sealflow" / "smollm2-135m.gguf"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        _convert(draft := path.with_suffix(f".{os.getpid()}"))
        draft.replace(path)
    return path


@asynccontextmanager
async def small_model():
    """Gives the server's URL. Skips the test where the model or the server cannot be fetched."""
    try:
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
            await asyncio.to_thread(hf_hub_download, REPOSITORY, name)
        program = await find_program(Config.load(), "llama-server", "llama.cpp * cpu*")
    except Exception as error:
        pytest.skip(f"{REPOSITORY} or llama.cpp cannot be fetched: {error}")
    port, weights = free_port(), await asyncio.to_thread(_weights)
    command = [program, "-m", weights, "--host", "127.0.0.1", "--port", str(port), "-c", "512", "-t", "1"]
    command += ["--jinja", "--chat-template", _TEMPLATE]

    async def ready():
        assert server.poll() is None, "llama-server has exited"
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as response:
                return response.ok

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            await eventually(ready, 200)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
