"""A sentence embedding model in ONNX, laid out as on Hugging Face, on one thread of the CPU."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reliant.llm.types import ProviderError

# As Xenova and sentence-transformers name them, with the 8-bit builds first.
WEIGHTS = (
    "onnx/model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "onnx/model.onnx",
    "model_quantized.onnx",
    "model.onnx",
)
_POOLING = "1_Pooling/config.json"
SETTINGS_FILES = (_POOLING,)
MAX_TOKENS = 256

# A vocabulary that serves many languages is several times larger than this.
_MAX_TOKENS_OF_ONE_LANGUAGE = 60_000
_ENGLISH_WORDS = ("yesterday", "breakfast", "although", "furniture")


def weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)


class Model:
    def __init__(self, folder: Path, weights: Path) -> None:
        # Otherwise it reports to its maker, from the moment that it is imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        try:
            import onnxruntime
            from tokenizers import Tokenizer, Truncation

            tokenizer = Tokenizer.from_file(folder / "tokenizer.json")
            tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            # An arena would keep for good the memory of the busiest moment.
            options.enable_cpu_mem_arena = False
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            self._pools_first_token = _pools_first_token(folder)
        except Exception as error:
            # Neither library has a class for its errors.
            problem = f"The embedding model in {folder} could not be loaded: {error}"
            raise ProviderError("unconfigured", problem) from None
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        small = self._tokenizer.get_vocab_size() < _MAX_TOKENS_OF_ONE_LANGUAGE
        self.english_only = small and all(map(self.knows_word, _ENGLISH_WORDS))

    def knows_word(self, word: str) -> bool:
        """Whether it is one token, as the common words of the model's language are."""
        return len(self._tokenizer.encode(f" {word}", add_special_tokens=False)) == 1

    def vector(self, text: str) -> NDArray[np.float32]:
        """One text at a time: in an 8-bit model, the texts of a batch alter each other's."""
        ids = np.array([self._tokenizer.encode(text, encode_special_tokens=True).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs = {name: given.get(name, np.zeros_like(ids)) for name in self._inputs}
        [[states]] = self._session.run([self._output], inputs)
        if states.ndim == 2:
            states = states[0] if self._pools_first_token else states.mean(axis=0)
        return np.asarray(states, np.float32)


def _pools_first_token(folder: Path) -> bool:
    if not (folder / _POOLING).is_file():
        # ONNX copies often leave that file out. Of the common models, BGE's are the ones that do.
        return "bge-" in folder.name.lower()
    pooling: dict[str, Any] = json.loads((folder / _POOLING).read_bytes())
    return bool(pooling.get("pooling_mode_cls_token")) or pooling.get("pooling_mode") == "cls"
