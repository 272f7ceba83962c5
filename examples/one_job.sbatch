#!/bin/bash
# A whole rFaaS cluster that lives for one command, in one Slurm job:
#
#   sbatch --nodes=4 --cpus-per-task=32 --mem=64G one_job.sbatch COMMAND [ARGUMENT...]
#
# The command finds the resource manager's address in $RESOURCE_MANAGER. The rFaaS programs must be
# in PATH, and the nodes must share the folder that the job was submitted from.
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=2
#SBATCH --mem=1G
set -eu

folder=$PWD/rfaas-$SLURM_JOB_ID
mkdir -p "$folder"
export RFAAS_KEY_FILE=$folder/key

: >"$folder/ready"
resource_manager --listen 0.0.0.0:0 --http 127.0.0.1:0 \
  --usage-database "$folder/usage.db" >"$folder/ready" &
manager=$!
until port=$(grep -oP '^listening on .*:\K\d+' "$folder/ready"); do
  kill -0 "$manager"
  sleep 0.1
done
host=$(scontrol show node "$SLURMD_NODENAME" | grep -oP 'NodeAddr=\K\S+')
export RESOURCE_MANAGER=$host:$port

# shellcheck disable=SC2016 # Each node expands these for itself.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit sh -c 'exec executor_manager \
  --listen 0.0.0.0:0 --name "$SLURMD_NODENAME" --resource-manager "$RESOURCE_MANAGER" \
  --cores "$SLURM_CPUS_PER_TASK" --memory "$SLURM_MEM_PER_NODE"' &
nodes=$!
until (($(rfaas status --resource-manager "$RESOURCE_MANAGER" --json | grep -o '"up"' | wc -l) ==
  SLURM_JOB_NUM_NODES)); do
  kill -0 "$nodes"
  sleep 0.2
done

status=0
"$@" || status=$?

# The nodes go first, so that the resource manager records all that they report.
scancel --signal=TERM "$SLURM_JOB_ID"
wait "$nodes" || true
kill "$manager"
wait "$manager"
exit "$status"
