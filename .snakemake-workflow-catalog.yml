usage:
  mandatory-flags:
    desc: >-
      Install zarrtrail with its `demo` extra beside Snakemake first, as the README says.
      The demo's steps run in that environment, with or without `--sdm conda`.
  software-stack-deployment:
    conda: true
    singularity: false
    singularity+conda: false
  report: true
