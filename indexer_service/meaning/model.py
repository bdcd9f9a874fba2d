"""A sentence model under ONNX Runtime."""

import os
from functools import lru_cache
from pathlib import Path

import numpy
from tokenizers import Tokenizer, Truncation

from sheaf.errors import SheafError

WEIGHTS, TOKENIZER = "model.onnx", "tokenizer.json"
_TRUNCATION = Truncation(256)
_STORED = "<f2"


class SentenceModel:
    """Turns a text into the mean of its tokens' vectors, at unit length."""

    def __init__(self, folder: Path) -> None:
        # Unless this is set before it loads, ONNX Runtime reports its use to Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Errors are raised, and need not be printed too.
        try:
            self._tokenizer = Tokenizer.from_file(folder / TOKENIZER).compile()
            self._session = onnxruntime.InferenceSession(
                folder / WEIGHTS, options, ["CPUExecutionProvider"]
            )
            self._inputs = [one.name for one in self._session.get_inputs()]
            self.vector("word " * 300)
        except Exception as error:  # ONNX Runtime's errors have no other common base.
            reason = " ".join(str(error).split())[:300].rstrip(".")
            raise SheafError(f"Cannot use the sentence model: {reason}.") from None

    def vector(self, text: str) -> bytes:
        """One text at a time: in a batch, a quantised model's result depends on the others."""
        encoding = self._tokenizer.encode(text, padding=None, truncation=_TRUNCATION)
        ids = numpy.array([encoding.ids], dtype=numpy.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        [tokens] = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        if tokens.ndim != 2:
            raise ValueError("its first output is not a vector for each token")
        mean = tokens.mean(axis=0)
        return bytes((mean / numpy.linalg.norm(mean)).astype(_STORED).tobytes())

    def cosines(self, text: str, vectors: dict[int, bytes]) -> dict[int, float]:
        joined = numpy.frombuffer(b"".join([self.vector(text), *vectors.values()]), _STORED)
        matrix = joined.reshape(len(vectors) + 1, -1).astype(numpy.float32)
        return dict(zip(vectors, (matrix[1:] * matrix[0]).sum(axis=1).tolist(), strict=True))


model_in = lru_cache(1)(SentenceModel)
