"""The one training loop, with its batches, optimiser, checkpoints and workers."""
