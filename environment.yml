# Snakemake, its Slurm plugin and zarrtrail for a cluster. In a clone: conda env create -f environment.yml
name: zarrtrail
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - .[slurm]
