"""A study's settings, records, store and devices."""
