# snakemake --profile profiles/slurm --resources gpu=K. See docs/clusters.md.
executor: slurm
jobs: 2000
resources:
  gpu: 4
# A job that is cancelled, timed out or lost carries on from its finished trials.
retries: 3
latency-wait: 60
slurm-init-seconds-before-status-checks: 5
# A GPU is idle until its job is seen to be over.
seconds-between-status-checks: 5
