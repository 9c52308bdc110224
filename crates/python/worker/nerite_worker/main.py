"""The worker's loop: one request, then one reply, until the server goes."""

from __future__ import annotations

import gc
import io
import json
import os
import sys

from nerite_worker import stored, wire
from nerite_worker.definition import Definition
from nerite_worker.failures import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, Protocol

    class Function(Protocol):
        def begin(self) -> None: ...
        def end(self) -> None: ...
        def handle(self, request: wire.Request) -> wire.Writer: ...


#: At the default of 700, making many states or lists sets off repeated full collections.
_ALLOCATIONS_PER_COLLECTION = 50_000
#: Once it has freed a block this large, glibc keeps twice as much for reuse. Otherwise each
#: batch's buffers go back to the system, and cost page faults again.
_KEPT_BLOCK_BYTES = 2 << 20


def serve(reader: BinaryIO, writer: BinaryIO) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, errors="backslashreplace")
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    bytes(_KEPT_BLOCK_BYTES)

    greeting = wire.receive(reader)
    if greeting is not None:
        definition = Definition(json.loads(bytes(next(greeting))))
        function = _function(definition)
        wire.send(writer, [wire.SUCCESS])
        while (buffers := wire.receive(reader)) is not None:
            request = wire.Request(buffers)
            reply = _answer(definition, function, request)
            if request.operation not in (wire.DESTROY, wire.END):
                wire.send(writer, reply)
    # Threads that user code left running must not keep the process alive.
    os._exit(0)


def _function(definition: Definition) -> Function:
    """Imports only the kind that is needed: compiling a module is part of the first call."""
    if definition.kind == "aggregate":
        from nerite_worker.aggregate import Aggregate

        return Aggregate(definition)
    if definition.kind == "table":
        from nerite_worker.table import Table

        return Table(definition)
    from nerite_worker.scalar import Scalar

    return Scalar(definition)


def _answer(definition: Definition, function: Function, request: wire.Request) -> wire.Writer:
    try:
        if request.operation == wire.BEGIN:
            if zone := bytes(next(request.buffers)).decode():
                stored.TimestampTz.use_zone(zone)
            function.begin()
        elif request.operation == wire.END:
            function.end()
        elif request.operation == wire.INSPECT:
            return [wire.SUCCESS, definition.symbol.encode(errors="replace")]
        elif request.operation != wire.PING:
            return [wire.SUCCESS, *function.handle(request)]
    except Failure as failure:
        return [wire.FAILURE, str(failure).encode(errors="backslashreplace")]
    return [wire.SUCCESS]
