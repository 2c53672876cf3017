"""Deconvolving volumes: one result from the iterates of Richardson–Lucy."""

from tfunroll.task import Task
from tfunroll.training.volumes.settings import ARCHITECTURES, RECIPES, VolumeSettings

TASK = Task(VolumeSettings, ARCHITECTURES, RECIPES)
