"""Denoising volumes."""

from tfunroll.models.volumes import VolumeDenoiser

DEPTH_REACH = VolumeDenoiser.REACH[0]
"""The planes on either side that denoising one plane needs."""
