"""A stand-in for TF-Serving on loopback: it runs real exports behind the same two protocols."""

import base64
import contextlib
import functools
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tfunroll.deploy.export import latest_version

Code = grpc.StatusCode
HTTP_STATUS = {Code.INVALID_ARGUMENT: 400, Code.NOT_FOUND: 404, Code.UNAVAILABLE: 503}


class Refusal(Exception):
    """With a gRPC code and a message."""


class Double(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, folder):
        self.folder = folder
        self.requests = self.refusals = self.delay = 0
        self.refusal = Code.UNAVAILABLE, "The batch scheduling queue is full"
        self.load = functools.cache(lambda path: tf.saved_model.load(str(path)))
        self.rest = ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, self))
        threading.Thread(target=self.rest.serve_forever, daemon=True).start()
        options = [("grpc.max_receive_message_length", 2**31 - 1)]
        self.grpc = grpc.server(ThreadPoolExecutor(2), options=options)
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self.grpc)
        ports = {"http": self.rest.server_port, "grpc": self.grpc.add_insecure_port("127.0.0.1:0")}
        self.urls = {scheme: f"{scheme}://127.0.0.1:{port}" for scheme, port in ports.items()}
        self.grpc.start()

    def close(self):
        self.rest.shutdown()
        self.grpc.stop(0)

    def predict(self, name, signature, inputs):
        self.requests += 1
        time.sleep(self.delay)
        if self.refusals:
            self.refusals -= 1
            raise Refusal(*self.refusal)
        if not (version := latest_version(self.folder / name)):
            raise Refusal(Code.NOT_FOUND, f"Servable not found for request: Latest({name})")
        signatures = self.load(self.folder / name / str(version)).signatures
        if signature not in signatures:
            raise Refusal(Code.INVALID_ARGUMENT, f"signature {signature} not found")
        specs = signatures[signature].structured_input_signature[1]
        if specs.keys() != inputs.keys():
            raise Refusal(Code.INVALID_ARGUMENT, "input size does not match signature")
        tensors = {key: tf.convert_to_tensor(inputs[key], specs[key].dtype) for key in specs}
        try:
            return {key: each.numpy() for key, each in signatures[signature](**tensors).items()}
        except tf.errors.InvalidArgumentError as error:
            # Python adds a traceback that C++ does not.
            raise Refusal(
                Code.INVALID_ARGUMENT, error.message[error.message.find("assertion f") :]
            ) from error

    def Predict(self, request, context):
        inputs = {key: tf.constant(tf.make_ndarray(x)) for key, x in request.inputs.items()}
        spec = request.model_spec
        try:
            outputs = self.predict(spec.name, spec.signature_name or "serving_default", inputs)
        except Refusal as refusal:
            context.abort(*refusal.args)
        return predict_pb2.PredictResponse(
            outputs={key: tf.make_tensor_proto(each) for key, each in outputs.items()}
        )


class Handler(BaseHTTPRequestHandler):
    """The columnar form of REST."""

    def __init__(self, double, *arguments):
        self.double = double
        super().__init__(*arguments)

    def do_POST(self):
        body = json.loads(
            self.rfile.read(int(self.headers["Content-Length"])),
            object_hook=lambda entry: base64.b64decode(entry["b64"]) if "b64" in entry else entry,
        )
        try:
            if not (route := re.fullmatch(r"/v1/models/([^/:]+):predict", self.path)):
                raise Refusal(Code.INVALID_ARGUMENT, f"Malformed request: POST {self.path}")
            signature = body.get("signature_name", "serving_default")
            outputs = self.double.predict(route[1], signature, body["inputs"])
            columns = {key: as_json(key, each) for key, each in outputs.items()}
            status, reply = 200, {"outputs": columns if len(columns) > 1 else columns.popitem()[1]}
        except Refusal as refusal:
            status, reply = HTTP_STATUS[refusal.args[0]], {"error": refusal.args[1]}
        self.send_response(status)
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # The client may have timed out.
            self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def as_json(name, values):
    if name.endswith("_bytes"):
        return [{"b64": base64.b64encode(each).decode()} for each in values]
    return np.asarray(values).tolist()
