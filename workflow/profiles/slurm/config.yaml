# For `snakemake --profile slurm`. It needs snakemake-executor-plugin-slurm.
executor: slurm
jobs: 100
# Seconds until a shared file system must show a finished job's output.
latency-wait: 60
# Redo a job that was cancelled or ran out of time.
rerun-incomplete: true

# Leave `slurm-array-jobs` unset: with tasks of unequal length, plugin 2.8 deleted good outputs.

# A step's job also hashes its inputs and outputs, so leave time for that.
default-resources:
  mem_mb: 8000
  runtime: 240 # minutes
  # slurm_account: my_account
  # slurm_partition: my_partition

# The last rule drops the pixels that no other job did, and writes the reports.
set-threads:
  zarrtrail_report: 2
set-resources:
  zarrtrail_report:
    mem_mb: 4000
    runtime: 120
