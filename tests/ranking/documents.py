from datetime import UTC, datetime, timedelta

from memory.ranking import Document, Index, vectors_of

NOON = datetime(2025, 1, 6, 12, tzinfo=UTC)


def documents(texts, gap=timedelta(minutes=1)):
    return [Document(n, text, NOON + n * gap) for n, text in enumerate(texts)]


def thread(texts, gap=timedelta(minutes=1)):
    index = Index(conversational=True)
    index.add(documents(texts, gap))
    return index


def facts(texts):
    index = Index(conversational=False)
    index.add(documents(texts))
    return index


def found(index, query, limit=100):
    return [hit.id for hit in index.search(query, limit)]


def embedded(model, texts):
    """A thread of turns a day apart, with their vectors."""
    index = thread(texts, gap=timedelta(days=1))
    index.add_vectors(dict(enumerate(vectors_of(model, [(text, "") for text in texts]))))
    return index
