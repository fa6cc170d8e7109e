"""All that touches Snakemake's private API, for versions 8.30 to 9."""
