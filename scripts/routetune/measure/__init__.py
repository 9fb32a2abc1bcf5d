"""Stopping rules, comparison and accuracy metrics. Nothing here knows a back end."""
