"""Downloads SmolLM3-3B and writes it as GGUF, quantized to Q4_0: `convert.py TARGET DOWNLOADS`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
ARCHITECTURE = gguf.MODEL_ARCH.SMOLLM3

Weights: TypeAlias = NDArray[np.float32]


def write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def write_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        # Control tokens are left out of a reply, and the server must see <tool_call> there.
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    in_order = [tokens[number] for number in range(config["vocab_size"])]

    writer.add_tokenizer_model("gpt2")
    # This names Llama 3's way to split text, which the model shares.
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([text for text, _ in in_order])
    writer.add_token_types([kind for _, kind in in_order])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def read_tensors(path: Path) -> Iterator[tuple[str, Weights]]:
    """Reads a safetensors file by hand, since NumPy has no bfloat16."""
    with path.open("rb") as file:
        header_size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(header_size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                sys.exit(f"{name} is {entry['dtype']}, and only BF16 can be read")
            start, end = entry["data_offsets"]
            file.seek(8 + header_size + start)
            # A bfloat16 is the upper half of a float32.
            bits = np.frombuffer(file.read(end - start), dtype="<u2").astype(np.uint32)
            bits <<= 16
            yield name, bits.view(np.float32).reshape(entry["shape"])


def pair_rotary_rows(weights: Weights, heads: int) -> Weights:
    """Transformers rotates a head's first half against its second, and GGUF each row against the next."""
    rows, columns = weights.shape
    halves = weights.reshape(heads, 2, rows // heads // 2, columns)
    return halves.transpose(0, 2, 1, 3).reshape(rows, columns)


def write_tensor(writer: gguf.GGUFWriter, config: dict[str, Any], name: str, weights: Weights) -> None:
    if name.endswith("attn_q.weight"):
        weights = pair_rotary_rows(weights, config["num_attention_heads"])
    if name.endswith("attn_k.weight"):
        weights = pair_rotary_rows(weights, config["num_key_value_heads"])

    kind = gguf.GGMLQuantizationType.Q4_0
    if weights.ndim == 1:
        kind = gguf.GGMLQuantizationType.F32
    if name == "token_embd.weight":
        # This table also scores the next token, where four bits lose too much.
        kind = gguf.GGMLQuantizationType.Q8_0
    writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])

    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    write_shape(writer, config)
    write_tokenizer(writer, config, tokenizer)
    for path in sorted(source.glob("*.safetensors")):
        print(f"Quantizing {path.name}.", file=sys.stderr)
        for name, weights in read_tensors(path):
            write_tensor(writer, config, names[name.removesuffix(".weight")] + ".weight", weights)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    target, downloads = sys.argv[1:]
    wanted = ["config.json", "tokenizer.json", "*.safetensors"]
    source = snapshot_download(REPOSITORY, allow_patterns=wanted, cache_dir=downloads)
    convert(Path(source), Path(target))
