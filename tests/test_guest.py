"""What tfunroll does to the process that hosts it, so each test has a process of its own."""

import os
import platform
import subprocess
import sys
import textwrap

import pytest
from click.testing import CliRunner

import serving.export
import train.denoise
import train.study.__main__
from tfunroll.cli import main


def python(script, **options):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert process.returncode == 0, process.stderr
    return process


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told anything")
def test_only_commands_keep_freed_memory():
    script = """
        import numpy as np, tfunroll, tfunroll.cli

        def megabytes_kept():
            resident = lambda: int(open("/proc/self/statm").read().split()[1]) / 256
            before = resident()
            np.ones(150 << 20, np.uint8)
            return resident() - before

        tfunroll.denoise
        assert megabytes_kept() < 10
        tfunroll.cli.main(["models"], standalone_mode=False)
        assert megabytes_kept() > 100
    """
    python(script)


def test_first_calls_from_several_threads_give_stderr_back(tmp_path):
    (tmp_path / "keras.py").write_text(
        "import time, types; time.sleep(0.5); backend = types.SimpleNamespace(backend=str)"
    )
    script = """
        import os, threading, time
        from tfunroll import runtime

        threads = [threading.Thread(target=runtime.start) for _ in range(4)]
        for thread in threads:
            thread.start()
            time.sleep(0.05)
        for thread in threads:
            thread.join()
        os.write(2, b"heard")
    """
    assert python(script, cwd=tmp_path).stderr == "heard"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_worker_works_if_forked_before_first_use_and_fails_at_once_after():
    script = """
        import functools, multiprocessing, numpy as np, pytest, tfunroll

        def work():
            return tfunroll.denoise(np.eye(8), 0.1).image

        def in_a_worker(function):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply_async(function).get(100)

        tfunroll.denoise
        np.testing.assert_allclose(in_a_worker(work), work(), atol=1e-5)
        with pytest.raises(RuntimeError, match="spawn.*forkserver"):
            in_a_worker(work)
        with pytest.raises(RuntimeError, match="spawn.*forkserver"):
            in_a_worker(functools.partial(tfunroll.denoise, np.eye(8), 0.1))
    """
    python(script)


@pytest.mark.parametrize(
    ("words", "module"),
    [("train denoise", train.denoise), ("study", train.study.__main__), ("export", serving.export)],
)
def test_subcommands_are_the_modules_commands(words, module):
    ours = CliRunner().invoke(main, f"{words} --help", prog_name="tfunroll").stdout
    theirs = CliRunner().invoke(module.main, "--help", prog_name=f"tfunroll {words}").stdout
    assert "--out" in ours and ours.replace("-h,", "").split() == theirs.replace("-h,", "").split()


def test_subcommands_run():
    result = CliRunner().invoke(main, "export --out nowhere")
    assert result.stderr == "Error: name one MODEL, or give --all without --name\n"
    assert "No such command" in CliRunner().invoke(main, "train common").stderr


def test_the_users_own_modules_do_not_get_in_the_way(tmp_path):
    for name in "train.py", "serving.py":
        (tmp_path / name).write_text("raise SystemExit('the wrong module')")
    script = """
        import sys
        from tfunroll.cli import main

        main(["--help"], standalone_mode=False)
        assert not {"numpy", "train", "serving"} & sys.modules.keys()
        for words in "train", "train speech", "study", "export":
            main([*words.split(), "--help"], standalone_mode=False)
    """
    printed = python(script, cwd=tmp_path).stdout
    for expected in "Train a denoiser", "calibrate", "--decoder", "--sizes", "--precision":
        assert expected in printed
