"""Figures about executions, for the API and the dashboard. `reports` is the way in.

They always describe the log as it stands. What is older than a mark is read from daily rollups,
and what is newer from the log itself, so a call writes nothing for their sake.
"""
