"""Attaching to a Snakemake workflow."""
