"""The clients' models, converted once by the clients' own scripts, or drawn at random."""

import json
import sys

import numpy as np
from tests.corpus import packages

from .builds import quantiser, run, working_on


def _download(name):
    from huggingface_hub import snapshot_download

    return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])


def smollm():
    """SmolLM2-135M-Instruct, in Q8_0."""
    with working_on("models") as folder:
        if not (path := folder / "smollm.gguf").exists():
            script = packages.llama_cpp() / "convert_hf_to_gguf.py"
            source, draft = _download("HuggingFaceTB/SmolLM2-135M-Instruct"), folder / "draft.gguf"
            run(sys.executable, "-B", script, source, "--outtype", "q8_0", "--outfile", draft)
            draft.rename(path)
    return path


def smollm_q4_0():
    source, program = smollm(), quantiser()
    with working_on("models") as folder:
        if not (path := folder / "smollm-q4_0.gguf").exists():
            run(program, source, draft := folder / "draft.gguf", GGML_METAL_DEVICES=0)
            draft.rename(path)
    return path


def random_smollm(path):
    """SmolLM2-135M's shapes in Q8_0. To save time, each matrix repeats a few thousand rows."""
    import gguf

    rng, kind, rows = np.random.default_rng(0), gguf.GGMLQuantizationType.Q8_0, {}

    def matrix(_, shape):
        height, width = shape
        if width not in rows:
            values = rng.standard_normal((4096, width), np.float32)
            rows[width] = gguf.quantize(values / width**0.5, kind)
        return rows[width][rng.integers(4096, size=height)], kind

    return _write_llama(path, (576, 1536, 9, 3, 30, 49152), matrix, rng)


def whisper_tiny():
    with working_on("models") as folder:
        if not (path := folder / "whisper-tiny.bin").exists():
            source = _download("openai/whisper-tiny")
            # The script wants the filters where OpenAI's repository has them.
            with open(f"{source}/preprocessor_config.json") as file:
                filters = np.array(json.load(file)["mel_filters"], np.float32)
            (folder / "whisper/assets").mkdir(parents=True, exist_ok=True)
            np.savez(folder / "whisper/assets/mel_filters.npz", mel_80=filters)
            script = packages.whisper_cpp() / "models/convert-h5-to-ggml.py"
            run(sys.executable, script, source, folder, folder)
            (folder / "ggml-model.bin").rename(path)
    return path


def _write_llama(path, sizes, matrix, rng):
    """`matrix(name, shape)` gives a matrix's blocks and their type."""
    import gguf

    width, hidden, heads, shared_heads, layers, tokens = sizes
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(512)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(tokens)
    writer.add_tokenizer_model("none")

    keys = width // heads * shared_heads
    layer = {"attn_norm": (width,), "attn_q": (width, width), "attn_k": (keys, width)}
    layer |= {"attn_v": (keys, width), "attn_output": (width, width), "ffn_norm": (width,)}
    layer |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    shapes = {"token_embd": (tokens, width), "output_norm": (width,), "output": (tokens, width)}
    shapes |= {f"blk.{n}.{name}": shape for n in range(layers) for name, shape in layer.items()}
    for name, shape in shapes.items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", 1 + rng.standard_normal(shape, np.float32) / 8)
        else:
            blocks, kind = matrix(name, shape)
            writer.add_tensor(f"{name}.weight", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def random_llama(path):
    """Two layers in Q8_0, with heads as large as SmolLM's, whose tokens are bytes."""
    import gguf

    rng, kind = np.random.default_rng(0), gguf.GGMLQuantizationType.Q8_0

    def matrix(_, shape):
        return gguf.quantize(rng.standard_normal(shape, np.float32) / shape[1] ** 0.5, kind), kind

    return _write_llama(path, (256, 512, 4, 2, 2, 256), matrix, rng)


def random_llama_7b(path, layers=32):
    """Llama 2's shapes in Q4_0, with the last matrix in Q6_K, as llama-quantize leaves it.

    To save time, each matrix is a window into one long run of random blocks.
    """
    import gguf

    rng, kinds = np.random.default_rng(0), gguf.GGMLQuantizationType
    width, tokens = 4096, 32000

    def blocks_of(kind, scale_at, deviation):
        """Of weights with that deviation."""
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        count = tokens * width // weights + (1 << 16)
        blocks = np.frombuffer(bytearray(rng.bytes(count * size)), np.uint8).reshape(count, size)
        scales = blocks[:, scale_at : scale_at + 2].view(np.float16)
        scales[:] = 1
        scale = deviation / gguf.dequantize(blocks[:4096], kind).std()
        scales[:, 0] = rng.choice(np.array([-scale, scale], np.float16), count)
        return blocks

    runs = {
        kinds.Q4_0: blocks_of(kinds.Q4_0, 0, width**-0.5),
        kinds.Q6_K: blocks_of(kinds.Q6_K, 208, width**-0.5),
    }

    def matrix(name, shape):
        kind = kinds.Q6_K if name == "output" else kinds.Q4_0
        count = shape[0] * shape[1] // gguf.GGML_QUANT_SIZES[kind][0]
        start = rng.integers(len(runs[kind]) - count)
        return runs[kind][start : start + count].reshape(shape[0], -1), kind

    return _write_llama(path, (width, 11008, 32, 32, layers, tokens), matrix, rng)
