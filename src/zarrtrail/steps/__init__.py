"""One way into a step and one way out, which `run` and Snakemake share. `course.py` shows all of it."""
