import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfunroll
from tfunroll.models.card import Card, read_card, shipped_folders, write_card

FORMAT_1 = Path(__file__).parent / "format_1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": 5}, "task must be text, not 5"),
        ({"format_version": "1"}, "format_version must be a number"),
        ({"data": None}, "data must be an object, not null"),
        ({"data": {"noisy_pictures": 3}}, "noisy_pictures must be a list"),
        ({"data": {"noisy_pictures": [[]]}}, "must be text"),
        ({"training": {"recipe": "fast"}}, "recipe must be an object"),
        ({"training": {"recipe": {"sigma": "25"}}}, "sigma must be a number"),
        ({"scores": []}, "scores must be an object"),
        ({"calibration": True}, "calibration must be an object"),
        ({"calibration": {"correction": ["a"], "log_spread": [1]}}, "must be a number"),
        ({"calibration": {"correction": [math.nan], "log_spread": [1]}}, "not NaN"),
        ({"calibration": {"correction": [1]}}, "log_spread"),
    ],
)
def test_a_damaged_card_names_its_fault(tmp_path, change, message):
    fields = json.loads((FORMAT_1 / "card.json").read_bytes())
    (tmp_path / "card.json").write_text(json.dumps(fields | change))
    with pytest.raises(tfunroll.InputError, match=f"not a valid model card: .*{message}"):
        read_card(tmp_path)


def test_cards_are_strict_json(tmp_path):
    write_card(tmp_path, Card("denoise", {}, {}, {}, {"psnr": math.inf}))
    assert read_card(tmp_path).scores == {"psnr": None}
    assert all(read_card(folder).data["name"] for folder in shipped_folders().values())


@pytest.mark.parametrize("share", [0, 0.3])
@pytest.mark.parametrize("name", ["*.data-*", "*.index", "checkpoint", "settings.json"])
def test_a_truncated_checkpoint_gets_one_line(tmp_path, name, share, without_exports):
    (path,) = shutil.copytree(FORMAT_1 / "checkpoints", tmp_path / "checkpoints").glob(name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    rows, columns, channels = np.indices((40, 40, 3))
    ripples = ((7 * rows + 3 * columns * (channels + 1)) % 200).astype(np.uint8)
    with pytest.raises(tfunroll.InputError, match=r"^cannot resume .* damaged or truncated.*out$"):
        tfunroll.fit([ripples], out=tmp_path, steps=30, width=4, verbose=False)
