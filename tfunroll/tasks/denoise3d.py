"""Denoising volumes: a correction to planes that were denoised one by one."""

from tfunroll.task import Task
from tfunroll.training.volumes.settings import ARCHITECTURES, RECIPES, VolumeSettings

TASK = Task(VolumeSettings, ARCHITECTURES, RECIPES)
