"""Against a loopback double, and against a real tensorflow_model_server if one is on the PATH."""

import contextlib
import itertools
import json
import shutil
import socket
import subprocess
import time
from importlib import resources

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from PIL import Image
from serving_double import Code, Double
from signature_cases import Case, all_cases, batch_of, check, denoising, picture, refusals

import tfunroll
from tfunroll.cli import main
from tfunroll.io.mri import to_kspace
from tfunroll.simulate.masks import as_mask
from tfunroll.simulate.phantoms import phantom
from tfunroll.simulate.scanner import random_coils

SCHEMES = ["http", "grpc"]
TINY = Case("denoise", "risk", {"image": np.ones((4, 4, 1)), "sigma": -1}, {"rmse": np.nan})


@pytest.fixture(scope="module")
def double(exports):
    server = Double(exports)
    yield server
    server.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def real(exports, tmp_path_factory):
    if not shutil.which("tensorflow_model_server"):
        pytest.skip("tensorflow_model_server is not on the PATH")
    config = tmp_path_factory.mktemp("real") / "models.config"
    config.write_text((exports / "models.config").read_text().replace("/models", str(exports)))
    ports = {scheme: free_port() for scheme in SCHEMES}
    flags = f"--port={ports['grpc']}", f"--rest_api_port={ports['http']}"
    with subprocess.Popen(
        ["tensorflow_model_server", *flags, f"--model_config_file={config}"]
    ) as server:
        # The ports open once every model is loaded and warm.
        while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", ports["http"])):
            time.sleep(0.5)
        yield {scheme: f"{scheme}://127.0.0.1:{port}" for scheme, port in ports.items()}
        server.terminate()


@pytest.fixture(scope="module", params=["double", "real"])
def urls(request):
    server = request.getfixturevalue(request.param)
    return server if request.param == "real" else server.urls


@pytest.mark.parametrize("scheme", SCHEMES)
def test_signatures_and_refusals_come_through(scheme, urls, request):
    real = request.node.callspec.params["urls"] == "real"
    # The C++ loader has run all of them, so the double need only show each kind of value.
    refused = (case for case in refusals() if case.model != "upscale" and case.signature != "bytes")
    for case in all_cases() if real else [*itertools.islice(denoising(), 2), *refused, TINY]:
        if scheme == "http" and np.isnan(case.inputs.get("image", 0)).any():
            case = case._replace(expected="NaN")
        try:
            answer = tfunroll.connect(urls[scheme], case.model).predict(
                case.signature, **batch_of(case, 1)
            )
        except tfunroll.InputError as error:
            answer = str(error)
            assert "[[" not in answer
        check(case, answer)


@pytest.fixture
def inputs(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.uint8(picture((70, 90, 3), 15).clip(0, 255))).save("in.png")
    coils = random_coils(4, (64, 64), rng) * phantom(64, rng)
    np.save("in.npy", to_kspace(coils) * as_mask("random-lines:50", (64, 64), rng))
    soundfile.write("in.wav", np.sin(np.arange(6000)[:, None] / [5, 9]) / 2, 16000)
    CliRunner().invoke(main, "speech measure in.wav -o in.npz")


@pytest.mark.parametrize(
    ("command", "suffix", "scheme"),
    [
        ("denoise in.png", "png", "http"),
        ("deblur in.png --kernel disk:2", "png", "grpc"),
        ("upscale in.png --factor 3 --downsampling box", "png", "http"),
        ("mri in.npy --coil-axis 0", "npy", "grpc"),
        ("speech recover in.npz", "wav", "http"),
        ("speech recover in.npz", "wav", "grpc"),
    ],
)
def test_commands_give_the_same_files_through_a_server(command, suffix, scheme, urls, inputs):
    read = {"png": Image.open, "npy": np.load, "wav": lambda path: soundfile.read(path)[0]}[suffix]
    records = {}
    for name, server in {"local": "", "served": f"--server {urls[scheme]}"}.items():
        run = CliRunner().invoke(main, f"{command} -o {name}.{suffix} --json {server}")
        assert run.exit_code == 0, run.output
        records[name] = json.loads(run.stdout).get("risk")
    local, served = (np.array(read(f"{name}.{suffix}")) * 1.0 for name in records)
    np.testing.assert_allclose(served, local, atol=np.abs(local).max() / 200)
    assert np.abs(local).std() > 0.02 * np.abs(local).max() > 0
    if suffix == "png":
        assert records["served"]["rss"] == pytest.approx(records["local"]["rss"], rel=0.01)


def test_a_decoder_with_another_matrix_refuses(urls, inputs, tmp_path):
    command = f"speech recover in.npz -o out.wav --model speech-60 --server {urls['grpc']}"
    run = CliRunner().invoke(main, command)
    assert run.exit_code == 1 and "another matrix" in run.stderr and run.stderr.count("\n") == 1
    assert not (tmp_path / "out.wav").exists()


def test_grpc_carries_more_than_its_default_of_four_megabytes(urls):
    image = np.random.default_rng(0).normal(size=(1, 600, 600, 3)).astype(np.float32)
    served = tfunroll.connect(urls["grpc"], "denoise").predict(
        "serving_default", image=image, sigma=np.zeros(1, np.float32)
    )
    np.testing.assert_array_equal(served["image"], image)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_busy_server_is_asked_again_and_a_slow_one_is_not(scheme, double, monkeypatch):
    def ask(timeout=60, name="denoise", url=double.urls[scheme]):
        double.requests = 0
        return tfunroll.denoise(np.eye(4), 1, tfunroll.connect(url, name, timeout))

    double.refusals = 2
    assert ask().image.shape == (4, 4) and double.requests == 3
    with pytest.raises(tfunroll.InputError, match="not found"):
        ask(name="missing")
    assert double.requests == 1
    with pytest.raises(tfunroll.InputError, match="cannot be reached") as failure:
        ask(url=f"{scheme}://user:secret@127.0.0.1:{free_port()}")
    assert "secret" not in str(failure.value)
    monkeypatch.setattr(double, "delay", 1)
    with pytest.raises(tfunroll.InputError, match=r"no answer in 0\.3 s"):
        ask(timeout=0.3)
    assert double.requests == 1


def test_an_address_needs_its_protocol():
    with pytest.raises(tfunroll.InputError, match="http://HOST:8501"):
        tfunroll.connect("127.0.0.1:8501", "denoise")


@pytest.mark.parametrize(
    ("details", "refusals", "requests", "message"),
    [
        ("Too many requests", 2, 3, "not found"),
        ("Too many requests", 9, 4, "Too many requests"),
        ("Received message larger than max (9 vs. 4)", 9, 1, "larger than max"),
    ],
)
def test_an_exhausted_server_is_asked_again_unless_the_message_is_too_large(
    details, refusals, requests, message, tmp_path
):
    with contextlib.closing(Double(tmp_path)) as server:
        server.refusals, server.refusal = refusals, (Code.RESOURCE_EXHAUSTED, details)
        with pytest.raises(tfunroll.InputError, match=message):
            tfunroll.connect(server.urls["grpc"], "missing").predict("client", image=np.eye(2))
        assert server.requests == requests


def test_the_compose_file_states_its_platform():
    assert "platform: linux/amd64" in (resources.files("serving") / "compose.yaml").read_text()
