import configparser
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfunroll

ROOT = Path(__file__).parents[1]
FORMAT_1, FORMAT_2 = ROOT / "tests/format_1", ROOT / "tests/format_2"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run_and_its_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for example in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(example, names)
    links = re.findall(r"\]\((?!https?:|#)([\w./-]+\.\w+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_package_is_in_the_wheel():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    modules = [*ROOT.glob("tfunroll/**/*.py"), *ROOT.glob("train/**/*.py")]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in modules}
    assert found <= set(setup["options"]["packages"].split())


def ripples():
    """What the stored run was trained on."""
    rows, columns, channels = np.indices((40, 40, 3))
    return ((7 * rows + 3 * columns * (channels + 1)) % 200).astype(np.uint8)


def test_the_theory_is_found_where_the_first_release_had_it():
    from tfunroll.risk.limits import exact_jacobian

    assert exact_jacobian is tfunroll.risk.exact_jacobian is tfunroll.risk.limits.exact_jacobian


def stored_output(model):
    return tfunroll.denoise(ripples()[:12, :12] + 0.5, 30, model).image


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_a_stored_model_gives_the_result_that_it_gave(folder):
    np.testing.assert_allclose(stored_output(folder), np.load(folder / "output.npy"), atol=0.01)


@pytest.mark.parametrize(
    ("folder", "options"),
    [
        (FORMAT_1, {}),
        (FORMAT_2, {"noise": "real"}),
        # The model that it named has since gained the parts for real noise, as the shipped one has.
        (FORMAT_1, {"init": FORMAT_2, "learning_rate": 0.004}),
    ],
)
def test_a_stored_checkpoint_resumes(folder, options, tmp_path, without_exports):
    record = shutil.copytree(folder / "checkpoints", tmp_path / "checkpoints") / "settings.json"
    if "init" in options:
        record.write_text(record.read_text().replace('"init": null', '"init": "format_2"'))
    model = tfunroll.fit([ripples()], out=tmp_path, steps=30, width=4, verbose=False, **options)
    stored = tfunroll.load_model(folder)
    for ours, theirs in zip(model.get_weights(), stored.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)
