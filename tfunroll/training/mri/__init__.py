"""Learning to reconstruct MR images, from slices that are fully sampled or not."""
