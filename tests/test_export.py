import collections
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from click.testing import CliRunner
from google.protobuf import text_format
from signature_cases import all_cases, batch_of, check

from serving.export import main
from tfunroll.deploy.protos import ModelServerConfig, PredictionLog
from tfunroll.deploy.warmup import WARMUP_FILE, signature_definitions
from tfunroll.models.card import shipped_folders


def through_cpp(exports, requests, tmp_path):
    """The answers to (model, signature, inputs) requests, from a fresh process."""
    definitions = {name: signature_definitions(exports / name / "1") for name, *_ in requests}
    jobs = [
        (
            str(exports / model / "1"),
            {definitions[model][name].inputs[key].name: values for key, values in inputs.items()},
            {key: tensor.name for key, tensor in definitions[model][name].outputs.items()},
        )
        for model, name, inputs in requests
    ]
    (tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    script = Path(__file__).with_name("cpp_loader.py")
    subprocess.run([sys.executable, script, tmp_path / "jobs"], check=True)
    return pickle.loads((tmp_path / "jobs").read_bytes())


@pytest.mark.skipif(sys.platform != "linux", reason="it opens the Linux wheel's libraries")
def test_every_signature_runs_in_the_cpp_loader_and_gives_pythons_result(exports, tmp_path):
    cases, warm_ups = all_cases(), []
    for name in shipped_folders():
        for record in tf.data.TFRecordDataset(str(exports / name / "1" / WARMUP_FILE)):
            request = PredictionLog.FromString(record.numpy()).predict_log.request
            inputs = {key: tf.make_ndarray(tensor) for key, tensor in request.inputs.items()}
            warm_ups.append((request.model_spec.name, request.model_spec.signature_name, inputs))
    requests = [(case.model, case.signature, batch_of(case, 2)) for case in cases]
    answers = through_cpp(exports, requests + warm_ups, tmp_path)

    for case, answer in zip(cases, answers, strict=False):
        check(case, answer)
    assert [answer for answer in answers[len(cases) :] if isinstance(answer, str)] == []
    tested = collections.Counter(case[:2] for case in cases if isinstance(case.expected, dict))
    offered = {
        (x, name) for x in shipped_folders() for name in signature_definitions(exports / x / "1")
    }
    alike = {("upscale", name) for name in ("x2", "x3", "x2_box", "x4_box")}
    alike |= {("speech-60", name) for model, name in tested if model == "speech-40"}
    assert set(tested) | alike == offered and min(tested.values()) >= 2
    assert len(warm_ups) == len(shipped_folders())


def test_exports_are_float32_with_free_sizes_and_no_xla(exports):
    for name in shipped_folders():
        graph = (exports / name / "1/saved_model.pb").read_bytes()
        assert b"_XlaMustCompile" not in graph
        for definition in signature_definitions(exports / name / "1").values():
            for tensor in [*definition.inputs.values(), *definition.outputs.values()]:
                assert tensor.dtype in (tf.float32, tf.string)
                assert tensor.tensor_shape.dim[0].size == -1


def test_a_second_export_adds_a_version_and_keeps_the_users_configuration(exports, tmp_path):
    config = text_format.Parse((exports / "models.config").read_text(), ModelServerConfig())
    assert [(model.name, model.base_path) for model in config.model_config_list.config] == [
        (name, f"/models/{name}") for name in shipped_folders()
    ]
    assert '"127.0.0.1:8501:8501"' in (exports / "compose.yaml").read_text()
    assert "pad_variable_length_inputs: false" in (exports / "batching.config").read_text()

    shutil.copy(exports / "models.config", tmp_path)
    (tmp_path / "compose.yaml").write_text("mine")
    (tmp_path / "voice/9").mkdir(parents=True)
    options = ["--name", "voice", "--precision", "bfloat16", "--out", str(tmp_path)]
    assert CliRunner().invoke(main, ["speech-40", *options]).exit_code == 0
    assert sorted(path.name for path in (tmp_path / "voice").iterdir()) == ["10", "9"]
    assert (tmp_path / "compose.yaml").read_text() == "mine"
    assert (tmp_path / "models.config").read_text().count("base_path") == len(shipped_folders()) + 1


@pytest.mark.parametrize("arguments", ["", "denoise --all", "nothing", "mri --name ../x"])
def test_bad_arguments_get_one_line_and_write_nothing(arguments, tmp_path):
    run = CliRunner().invoke(main, [*arguments.split(), "--out", str(tmp_path / "out")])
    assert run.exit_code == 1 and run.stderr.count("\n") == 1 and not list(tmp_path.iterdir())
