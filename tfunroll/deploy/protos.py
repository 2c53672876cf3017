"""What comes with the serving extra: TF-Serving's protocol buffers, and quick JSON."""

from functools import partial
from typing import Any

import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.types import Array

try:
    import orjson
    from tensorflow_serving.apis import predict_pb2, prediction_log_pb2, prediction_service_pb2_grpc
    from tensorflow_serving.config import model_server_config_pb2
except ImportError as error:
    raise InputError("this needs tfunroll's serving extra: pip install '.[serving]'") from error

to_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)
PredictRequest = predict_pb2.PredictRequest
PredictionLog = prediction_log_pb2.PredictionLog
PredictionServiceStub = prediction_service_pb2_grpc.PredictionServiceStub
ModelServerConfig = model_server_config_pb2.ModelServerConfig


def predict_request(name: str, signature: str, inputs: dict[str, Array]) -> Any:
    return PredictRequest(
        model_spec={"name": name, "signature_name": signature},
        inputs={key: tf.make_tensor_proto(values) for key, values in inputs.items()},
    )
