"""A client for TF-Serving. Prediction changes nothing on the server, so it is safe to repeat."""

import base64
import json
import random
import re
import time
from typing import Any
from urllib.parse import quote

import grpc
import numpy as np
import requests
import tensorflow as tf
from urllib3.util import Retry

from tfunroll.deploy.protos import PredictionServiceStub, predict_request, to_json
from tfunroll.errors import InputError
from tfunroll.models.served import Served
from tfunroll.types import Array

TIMEOUT = 300.0
ATTEMPTS = 4
BACKOFF = 0.25
_BUSY = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED
_TOO_LARGE = re.compile(r"larger than max|too large|exceeds max", re.IGNORECASE)


def connect(url: str, name: str, timeout: float = TIMEOUT) -> Served:
    """The model `name` at http://, https://, grpc:// or grpcs://HOST:PORT.

    A server that is down or busy is tried four times. One that exceeds `timeout` seconds is not
    asked again, as it may still be working.
    """
    scheme, _, address = url.partition("://")
    if scheme not in ("http", "https", "grpc", "grpcs") or not address.strip("/"):
        raise InputError("the server must be as http://HOST:8501, or grpc://HOST:8500")
    return (_Rest if scheme.startswith("http") else _Grpc)(url.rstrip("/"), name, timeout)


class _Client(Served):
    def __init__(self, url: str, name: str, timeout: float) -> None:
        self.url, self.name, self.timeout = url, name, timeout
        self.host = url.partition("://")[2].rpartition("@")[2]
        """The address without any password."""

    def failure(self, cause: str) -> InputError:
        return InputError(
            f"the server {self.host}, model {self.name}: {' '.join(cause.split())[:300]}"
        )


class _Rest(_Client):
    def __init__(self, url: str, name: str, timeout: float) -> None:
        super().__init__(url, name, timeout)
        retry = Retry(
            ATTEMPTS - 1,
            read=False,
            status_forcelist=(429, 503),
            allowed_methods=("POST",),
            backoff_factor=BACKOFF,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        self.session = requests.Session()
        self.session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))

    def predict(self, signature: str, **inputs: Array) -> dict[str, Array]:
        try:
            # A redirect could send the user's data to another host.
            reply = self.session.post(
                f"{self.url}/v1/models/{quote(self.name, safe='')}:predict",
                rest_body(signature, inputs),
                headers={"Content-Type": "application/json"},
                timeout=(min(self.timeout, 10), self.timeout),
                allow_redirects=False,
            )
        except requests.ReadTimeout as error:
            raise self.failure(f"no answer in {self.timeout:g} s") from error
        except requests.RequestException as error:
            raise self.failure("it cannot be reached over REST") from error
        try:
            if reply.status_code == 200:
                return rest_outputs(reply.content)
            cause = str(reply.json()["error"])
        except (ValueError, KeyError, TypeError):
            cause = f"its answer, of status {reply.status_code}, is not TF-Serving's"
        raise self.failure(_without_graph_details(cause))


class _Grpc(_Client):
    def __init__(self, url: str, name: str, timeout: float) -> None:
        super().__init__(url, name, timeout)
        options = [("grpc.max_receive_message_length", -1)]  # The default is 4 MB.
        if url.startswith("grpcs"):
            channel = grpc.secure_channel(self.host, grpc.ssl_channel_credentials(), options)
        else:
            channel = grpc.insecure_channel(self.host, options)
        self.stub = PredictionServiceStub(channel)

    def predict(self, signature: str, **inputs: Array) -> dict[str, Array]:
        try:
            reply = self._ask(predict_request(self.name, signature, inputs))
        except grpc.RpcError as error:
            causes = {
                grpc.StatusCode.DEADLINE_EXCEEDED: f"no answer in {self.timeout:g} s",
                grpc.StatusCode.UNAVAILABLE: "it is busy, or cannot be reached over gRPC",
            }
            cause = causes.get(error.code()) or _without_graph_details(error.details())
            raise self.failure(cause) from error
        return {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}

    def _ask(self, request: Any) -> Any:
        # gRPC's own retry policy sees only the code, which a busy server shares with a message
        # that will never fit.
        for attempt in range(ATTEMPTS - 1):
            try:
                return self.stub.Predict(request, self.timeout)
            except grpc.RpcError as error:
                if error.code() not in _BUSY or _TOO_LARGE.search(error.details() or ""):
                    raise
            time.sleep(BACKOFF * 2**attempt * random.uniform(0.8, 1.2))
        return self.stub.Predict(request, self.timeout)


def rest_body(signature: str, inputs: dict[str, Array]) -> bytes:
    for name, values in inputs.items():
        # JSON would turn NaN into null, and lose the shape of an empty array.
        if not values.size or (values.dtype != object and not np.isfinite(values).all()):
            raise InputError(f"{name} must be finite, with no NaN, and not empty")
    columns = {
        name: [{"b64": base64.b64encode(each).decode()} for each in values]
        if values.dtype == object
        else np.ascontiguousarray(values)
        for name, values in inputs.items()
    }
    return to_json({"signature_name": signature, "inputs": columns})


def rest_outputs(content: bytes) -> dict[str, Array]:
    def decoded(entry: dict[str, Any]) -> Any:
        return base64.b64decode(entry["b64"]) if entry.keys() == {"b64"} else entry

    # Unlike orjson, this reads the bare NaN that TF-Serving writes.
    outputs = json.loads(content, object_hook=decoded)["outputs"]
    return {
        name: np.array(values, object if isinstance(values[0], bytes) else np.float32)
        for name, values in (outputs if isinstance(outputs, dict) else {"": outputs}).items()
    }


def _without_graph_details(message: str) -> str:
    refusal = re.search(r"assertion failed: \[(.*?)\]\s*(\[\[|$)", message, re.DOTALL)
    return refusal[1] if refusal else message
