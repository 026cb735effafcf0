from django.urls import path

from reliant.privacy import api

urlpatterns = [
    path("privacy/erase", api.EraseView.as_view()),
    path("privacy/consent", api.ConsentView.as_view()),
    path("privacy/export", api.ExportView.as_view()),
    path("privacy/receipts", api.ReceiptsView.as_view()),
    path("privacy/receipts/lookup", api.ReceiptLookupView.as_view()),
    path("privacy/receipts/export", api.ReceiptsExportView.as_view()),
    path("privacy/receipts/<str:receipt_id>", api.ReceiptView.as_view()),
]
