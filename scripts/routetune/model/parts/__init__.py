"""Splits a model into parts that run alone, and joins them again."""
