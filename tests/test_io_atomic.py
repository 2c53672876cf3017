import stat

import pytest

from tfunroll.io import atomic_path


def test_file_appears_whole_with_ordinary_permissions(tmp_path):
    target = tmp_path / "new" / "model.keras"
    with atomic_path(target) as draft:
        assert draft.name.startswith(".")
        assert (draft.parent, draft.suffix) == (target.parent, ".keras")
        draft.write_text("weights")
        assert not target.exists()
    (tmp_path / "plain").touch()
    assert list(target.parent.iterdir()) == [target]
    assert target.read_text() == "weights"
    assert stat.S_IMODE(target.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)


def test_folder_replaces_folder(tmp_path):
    for name in "old", "new":
        with atomic_path(tmp_path / "1") as draft:
            draft.mkdir()
            (draft / name).touch()
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "1", tmp_path / "1" / "new"]


@pytest.mark.parametrize("create", ["touch", "mkdir", "exists"])
def test_interruption_leaves_the_old_file(tmp_path, create):
    target = tmp_path / "card.json"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as draft:
        getattr(draft, create)()
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_text() == "old"


def test_file_never_replaces_folder(tmp_path):
    (tmp_path / "kept").mkdir()
    with pytest.raises(OSError), atomic_path(tmp_path / "kept") as draft:
        draft.touch()
    assert list(tmp_path.iterdir()) == [tmp_path / "kept"]
    assert (tmp_path / "kept").is_dir()
