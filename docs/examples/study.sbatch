#!/bin/bash
# One job for each of a study's models. Where there is a network, first run
#   export HF_HUB_CACHE=$SCRATCH/huggingface/hub HF_DATASETS_CACHE=$SCRATCH/huggingface/datasets
#   export HF_ASSETS_CACHE=$SCRATCH/huggingface/assets
#   .venv/bin/python -m compose fetch --config configs/studies/study1.yaml
# and then: sbatch docs/examples/study.sbatch
# Submit it again after any failure or time-out: finished work is not done again.
#SBATCH --job-name=compose
#SBATCH --array=0-11
#SBATCH --gpus=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=64G
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# These move only the caches. HF_HOME would also hide the token that `hf auth login` saved.
export HF_HUB_CACHE=$SCRATCH/huggingface/hub HF_DATASETS_CACHE=$SCRATCH/huggingface/datasets
export HF_ASSETS_CACHE=$SCRATCH/huggingface/assets
export HF_HUB_OFFLINE=1 WANDB_MODE=offline

# With exec, the SIGTERM that ends a job reaches Compose itself.
exec .venv/bin/python -m compose run --config configs/studies/study1.yaml \
    --model_index "$SLURM_ARRAY_TASK_ID" --scratch "$SCRATCH/compose" --prune
