#!/bin/bash
# A whole rFaaS cluster that lives for one command, in one Slurm job:
#
#   sbatch --nodes=4 --cpus-per-task=32 --mem=64G one_job.sbatch COMMAND [ARGUMENT...]
#
# The command finds the resource manager's address in $RFAAS_RESOURCE_MANAGER and $RESOURCE_MANAGER.
# rfaas must be in PATH, and the nodes must share the folder that the job was submitted from.
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=1G

# shellcheck disable=SC2016 # The inner shell expands these.
exec rfaas slurm run --folder "rfaas-$SLURM_JOB_ID" -- \
  sh -c 'export RESOURCE_MANAGER="$RFAAS_RESOURCE_MANAGER" && exec "$@"' sh "$@"
