import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed_runs import RUNS, train_all

import tfunroll

SCRIPT = [sys.executable, str(Path(__file__).with_name("distributed_runs.py"))]
# Workers listen on every interface, so they get a network that has only loopback.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-ec"]
LOOPBACK = "ip link set lo up"


def run(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def alone(tmp_path_factory, without_exports):
    train_all(folder := tmp_path_factory.mktemp("alone"))
    return folder


def assert_same_weights(folder, alone, kinds=RUNS):
    for kind in kinds:
        expected, weights = (np.load(each / f"{kind}.npz") for each in (alone, folder))
        for name in expected:
            np.testing.assert_allclose(weights[name], expected[name], atol=2e-4, err_msg=kind)


def test_two_devices_end_with_the_weights_of_one(alone, tmp_path):
    run([*SCRIPT, tmp_path, "--two-devices"])
    assert_same_weights(tmp_path, alone)


@pytest.mark.slow
def test_two_workers_do_too_and_only_the_chief_writes(alone, tmp_path):
    if subprocess.run(shlex.join([*ISOLATED, LOOPBACK]), shell=True).returncode:
        pytest.skip("this system cannot make a private network")

    kinds = ("batch normalisation",)

    def worker(index):
        cluster = {"worker": ["127.0.0.1:7001", "127.0.0.1:7002"]}
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        return shlex.join(
            ["env", f"TF_CONFIG={config}", *SCRIPT, str(tmp_path / str(index)), *kinds]
        )

    run([*ISOLATED, f"{LOOPBACK}; {worker(1)} & {worker(0)}; wait $!"])
    assert_same_weights(tmp_path / "0", alone, kinds)
    assert_same_weights(tmp_path / "1", alone, kinds)
    assert "2 replicas" in tfunroll.load_model(tmp_path / "0" / kinds[0]).card.training["hardware"]
    assert {path.suffix for path in (tmp_path / "1").iterdir()} == {".npz"}


KILLABLE = """
import sys, tfunroll.operators, tfunroll.training.tensorflow_run
tfunroll.training.tensorflow_run.export = lambda *_: None
tfunroll.training.loop.CHECKPOINT_SECONDS = 0
import tensorflow as tf
tf.config.optimizer.set_experimental_options({{"disable_meta_optimizer": True}})
sys.path.insert(0, {tests!r})
from distributed_runs import RUNS
tfunroll.fit(**RUNS["batch normalisation"], steps=12, out={out!r})
"""


@pytest.mark.slow
def test_a_run_killed_while_checkpointing_ends_with_the_same_weights(alone, tmp_path):
    script = KILLABLE.format(tests=str(Path(__file__).parent), out=str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while not list(tmp_path.glob("checkpoints/ckpt-[4-9]*")) and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    assert not (tmp_path / "card.json").exists()
    run([sys.executable, "-c", script])
    expected = np.load(alone / "batch normalisation.npz").values()
    for ours, theirs in zip(tfunroll.load_model(tmp_path).get_weights(), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
