"""Runs requests as TF-Serving does: through TensorFlow's C++ loader, with XLA disabled.

It is a script, and imports neither TensorFlow nor tfunroll. Its one argument is a pickle of
(folder, feeds, fetches) requests, which it replaces with each one's arrays or error message.
"""

import ctypes as c
import functools
import importlib.util
import pickle
import sys
from pathlib import Path

import numpy as np

FLOAT, STRING, STRING_BYTES = 1, 7, 24
WHEEL = Path(importlib.util.find_spec("tensorflow").origin).parent
c.CDLL(str(WHEEL / "libtensorflow_framework.so.2"), c.RTLD_GLOBAL)
LIBRARY = c.CDLL(str(WHEEL / "libtensorflow_cc.so.2"))


class Port(c.Structure):
    _fields_ = (("operation", c.c_void_p), ("index", c.c_int))


def call(name, *arguments, returns=c.c_void_p):
    function = getattr(LIBRARY, f"TF_{name}")
    function.restype = returns
    return function(*(c.c_void_p(x) if isinstance(x, int) else x for x in arguments))


STATUS = call("NewStatus")


def failure():
    return call("Message", STATUS, returns=c.c_char_p).decode()


@functools.cache
def load(folder):
    graph, tags = call("NewGraph"), (c.c_char_p * 1)(b"serve")
    arguments = call("NewSessionOptions"), None, folder.encode(), tags, 1, graph, None, STATUS
    session = call("LoadSessionFromSavedModel", *arguments)
    assert session, failure()
    return session, graph


def ports(graph, names):
    pairs = (name.split(":") for name in names)
    found = [Port(call("GraphOperationByName", graph, op.encode()), int(at)) for op, at in pairs]
    return (Port * len(found))(*found)


def to_tensor(array):
    strings, shape = array.dtype == object, (c.c_int64 * array.ndim)(*array.shape)
    size = array.size * (STRING_BYTES if strings else 4)
    tensor = call("AllocateTensor", STRING if strings else FLOAT, shape, array.ndim, size)
    data = call("TensorData", tensor)
    for index, text in enumerate(array if strings else ()):
        call("StringInit", data + index * STRING_BYTES)
        call("StringCopy", data + index * STRING_BYTES, text, len(text))
    if not strings:
        c.memmove(data, array.tobytes(), size)
    return tensor


def to_array(tensor):
    rank, data = call("NumDims", tensor, returns=c.c_int), call("TensorData", tensor)
    shape = [call("Dim", tensor, axis, returns=c.c_int64) for axis in range(rank)]
    if call("TensorType", tensor, returns=c.c_int) == FLOAT:
        return np.frombuffer(c.string_at(data, 4 * int(np.prod(shape))), np.float32).reshape(shape)
    texts = (data + index * STRING_BYTES for index in range(shape[0]))
    return [c.string_at(call("StringGetDataPointer", x), call("StringGetSize", x)) for x in texts]


def run(folder, feeds, fetches):
    session, graph = load(folder)
    given, results = (c.c_void_p * len(feeds))(), (c.c_void_p * len(fetches))()
    given[:] = list(map(to_tensor, feeds.values()))
    inputs = ports(graph, feeds), given, len(feeds)
    outputs = ports(graph, fetches.values()), results, len(fetches)
    call("SessionRun", session, None, *inputs, *outputs, None, 0, None, STATUS)
    return failure() or dict(zip(fetches, map(to_array, results), strict=True))


if __name__ == "__main__":
    LIBRARY._ZN10tensorflow21DisableXlaCompilationEv()
    path = Path(sys.argv[1])
    path.write_bytes(pickle.dumps([run(*request) for request in pickle.loads(path.read_bytes())]))
