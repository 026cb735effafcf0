from datetime import UTC, datetime, timedelta

from memory.ranking import Document, Index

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
