import numpy as np
import pytest

from reliant.llm import ProviderError, embedding
from reliant.llm.downloads import DownloadFailed
from tests.support.provider import Reply


def test_a_provider_embeds_any_number_of_texts_in_their_order(embeddings):
    texts = [f"text {n}" for n in range(150)]
    vectors = embedding.embedder().embed(texts)
    assert embeddings.embedded == texts
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert vectors[149] == pytest.approx(embedding.embedder().embed_query("text 149"))


def test_a_model_is_given_the_prefixes_that_it_was_trained_with(provider, settings):
    settings.EMBEDDING_MODEL = "local:nomic-embed-text:v1.5"
    embedding.embedder().embed(["a"])
    embedding.embedder().embed_query("b")
    assert provider.embedded == ["search_document: a", "search_query: b"]


@pytest.mark.parametrize(
    "raw",
    [
        "<html>",
        {"data": []},
        {"data": [1]},
        {"data": [{"embedding": "AAAA"}]},
        {"data": [{"embedding": []}]},
        {"data": [{"embedding": [None]}]},
    ],
)
def test_a_reply_without_vectors_is_an_error(embeddings, raw):
    embeddings.embed_with(lambda texts: Reply(raw=raw))
    with pytest.raises(ProviderError, match="did not give a vector"):
        embedding.embedder().embed(["a"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("none", "is none"),
        ("anthropic:claude", "must name an embedding model"),
        ("openai", "must name an embedding model"),
        ("openai:text-embedding-3-small", "set OPENAI_API_KEY"),
        ("Example/absent", "not downloaded yet"),
        ("/", "must hold tokenizer.json"),
    ],
)
def test_without_a_model_there_is_a_reason(settings, name, reason):
    settings.EMBEDDING_MODEL = name
    assert embedding.embedder() is None
    with pytest.raises(ProviderError, match=reason):
        embedding.required_embedder()


def test_a_folder_that_is_missing_is_not_looked_for_on_the_hub(settings, tmp_path):
    settings.EMBEDDING_MODEL = str(tmp_path / "absent")
    with pytest.raises(DownloadFailed):
        embedding.download()
    with pytest.raises(ProviderError, match="not a folder"):
        embedding.required_embedder()


def test_a_damaged_model_is_a_reason_too(settings, tmp_path):
    for name in ("tokenizer.json", "model.onnx"):
        (tmp_path / name).write_text("damaged")
    settings.EMBEDDING_MODEL = str(tmp_path)
    with pytest.raises(ProviderError, match="could not be loaded"):
        embedding.embedder().embed(["a"])
