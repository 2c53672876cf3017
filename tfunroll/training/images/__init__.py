"""Learning to denoise, deblur and upscale, from patches of images."""
