"""JSON that any parser reads."""

import json
from typing import Any


def dumps(value: Any, **options: Any) -> str:
    """As `json.dumps`, with null for NaN and the infinities, which JSON lacks.

    >>> dumps({"psnr": float("inf"), "interval": (1.5, float("nan")), "name": "NaN"})
    '{"psnr": null, "interval": [1.5, null], "name": "NaN"}'
    """
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), **options)
