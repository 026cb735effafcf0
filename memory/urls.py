from django.urls import path

from memory.api import batch, chats, execute, importing, search, threads

urlpatterns = [
    path("execute", execute.ExecuteView.as_view()),
    path("execute-batch", batch.BatchView.as_view()),
    path("memory/add", chats.AddView.as_view()),
    path("memory/context", chats.ContextView.as_view()),
    path("memory/import", importing.ImportView.as_view()),
    path("memory/search", search.SearchView.as_view()),
    path("memory/threads", threads.ThreadsView.as_view()),
    path("memory/threads/<str:conversation_id>", threads.ThreadView.as_view()),
    path("memory/threads/<str:conversation_id>/turns", threads.TurnsView.as_view()),
    path("memory/threads/<str:conversation_id>/turns/<str:turn_id>", threads.TurnView.as_view()),
]
