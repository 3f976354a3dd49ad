"""A local ONNX sentence model. Importing this module needs the `semantic` extra."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

# Unless this is set before it loads, ONNX Runtime makes a device id and reports its use to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from engram.errors import EngramError

Vectors = NDArray[np.float32]

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# The commit that the quality was measured with. A later push to the model changes nobody's results.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MOST_TOKENS = 256
_MOST_CHARACTERS = 4_000


class Encoder:
    def __init__(self, tokenizer_path: Path, weights_path: Path) -> None:
        weights = weights_path.read_bytes()
        self.fingerprint = hashlib.sha256(weights + tokenizer_path.read_bytes()).hexdigest()[:16]
        tokenizer = Tokenizer.from_file(tokenizer_path)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # One short text is too little work to share out; callers run several texts at once instead.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights_path, options, providers=["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]
        self.token_vectors = lru_cache(maxsize=512)(self._run)
        _, self.dimensions = self._run("").shape

    def tokens(self, text: str) -> list[int]:
        # A lone surrogate, as an undecodable argument leaves behind, is not text to the tokenizer.
        return list(self._tokenizer.encode(text[:_MOST_CHARACTERS].encode(errors="replace").decode()).ids)

    def vector(self, text: str) -> Vectors:
        return unit(self.token_vectors(text).mean(axis=0))

    def _run(self, text: str) -> Vectors:
        # Never in a batch: an int8 model scales by the whole batch, so a vector would depend on its company.
        ids = np.array([self.tokens(text)], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        outputs = self._session.run(None, {name: inputs[name] for name in self._inputs})
        return np.asarray(outputs[0][0], dtype=np.float32)


def unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), dtype=np.float32)


@lru_cache(maxsize=1)
def load(model: str | None) -> Encoder:
    """Loads the model in the folder that is named, or else the default one, which is downloaded once."""
    tokenizer, weights = _files_in(Path(model).expanduser()) if model else map(_fetch, (_TOKENIZER, _WEIGHTS[0]))
    try:
        return Encoder(tokenizer, weights)
    except Exception as error:  # onnxruntime's errors share no narrower base.
        raise EngramError(
            f"Cannot use {weights} with {tokenizer} as a sentence model: {error}. "
            "Delete the files and download them again, or name another model folder."
        ) from error


def _files_in(folder: Path) -> tuple[Path, Path]:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / _TOKENIZER).is_file():
        raise EngramError(
            f"{folder} is not a model folder. Name one that holds {_TOKENIZER} and one of {', '.join(_WEIGHTS)}."
        )
    return folder / _TOKENIZER, weights


def _fetch(name: str) -> Path:
    import huggingface_hub

    # A model that is here needs no word with the hub.
    cached = huggingface_hub.try_to_load_from_cache(DEFAULT_MODEL, name, revision=REVISION)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(huggingface_hub.hf_hub_download(DEFAULT_MODEL, name, revision=REVISION))
    except Exception as error:  # The hub's errors, its HTTP client's and the disk's share no narrower base.
        raise EngramError(
            f"Cannot download {name} of the model {DEFAULT_MODEL}: {error} "
            "Try again with a network connection, or name a folder that holds a model."
        ) from error
