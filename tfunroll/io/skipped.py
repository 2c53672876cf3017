"""Passing over the unusable members of a collection."""

import logging
from pathlib import Path

from tfunroll.errors import InputError

log = logging.getLogger(__name__)


class Skipped:
    """Each is reported once, from `release` on: a collection with none usable gets one line."""

    def __init__(self) -> None:
        self._reasons: dict[str, None] = {}
        self._held = True

    @property
    def first(self) -> str:
        return next(iter(self._reasons))

    def add(self, source: object, error: InputError) -> None:
        name = str(source) if isinstance(source, Path) else "an array"
        reason = str(error) if name in str(error) else f"{name}: {error}"
        if not self._held and reason not in self._reasons:
            log.warning("skipped %s", reason)
        self._reasons[reason] = None

    def release(self) -> None:
        self._held = False
        for reason in self._reasons:
            log.warning("skipped %s", reason)
