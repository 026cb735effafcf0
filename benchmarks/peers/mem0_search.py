"""mem0 as a library, on pgvector. Reads one JSON request a line, and answers each with a line.

Everything favours its speed: it is timed in process, every thread has a table of its own, and
the embedding model is the int8 build.
"""

import json
import sys
import time
from functools import cache

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
from mem0 import Memory
from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384


@cache
def memory_of(thread: str) -> Memory:
    store = {
        "connection_string": sys.argv[1],
        "collection_name": thread,
        "embedding_model_dims": DIMENSIONS,
    }
    return Memory.from_config(
        {
            "vector_store": {"provider": "pgvector", "config": store},
            "embedder": {"provider": "fastembed", "config": {"model": MODEL}},
            "history_db_path": ":memory:",
        }
    )


def add(thread: str, texts: list[str]) -> None:
    for position, text in enumerate(texts):
        memory_of(thread).add(text, user_id=thread, metadata={"turn": position}, infer=False)
    # The first search makes the table of entities, and one that names two would race to do so.
    search(thread, "Who is Anna?", 1)


def search(thread: str, query: str, limit: int) -> tuple[list[int], float]:
    started = time.perf_counter()
    results = memory_of(thread).search(query, filters={"user_id": thread}, top_k=limit)["results"]
    return [result["metadata"]["turn"] for result in results], time.perf_counter() - started


def main() -> None:
    # Without these mem0 only logs a warning, and goes on with less of its ranking.
    if not (get_nlp_full() and get_nlp_lemma()):
        sys.exit("spaCy's model did not load.")
    TextEmbedding.add_custom_model(
        MODEL,
        pooling=PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=MODEL),
        dim=DIMENSIONS,
        model_file="onnx/model_quantized.onnx",
    )
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps({"add": add, "search": search}[name](*arguments)), flush=True)


if __name__ == "__main__":
    main()
