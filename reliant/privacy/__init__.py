"""Erase, export, retention and receipts. The API, the dashboard and commands all call these."""
