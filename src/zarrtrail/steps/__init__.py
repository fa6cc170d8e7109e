"""The life of a step (before, run, after), which `run` and Snakemake share."""
