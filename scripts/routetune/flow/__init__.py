"""Connects the rules to the package. No other code touches Snakemake's objects."""
