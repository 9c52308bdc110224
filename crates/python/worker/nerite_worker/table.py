"""Table functions: a batch of arguments goes in, and its rows come out over many replies.

The server's `table` module describes the messages. Rows are drawn from the user's generators
inside C, a piece at a time. Our own code runs once per input row and once per piece.
"""

from __future__ import annotations

import struct
from itertools import chain, islice, repeat, starmap
from time import monotonic
from types import FunctionType

from nerite_worker import columns, wire
from nerite_worker.definition import GENERATOR_FLAG, Definition
from nerite_worker.failures import Failure
from nerite_worker.on_error import FailedRows
from nerite_worker.rows import Shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator, Sequence

    Function = Callable[..., Iterator[Any]]

#: Pieces grow from one row to this many, for as long as they stay quick and small.
_PIECE_ROWS_MAX = 512
_PIECE_SECONDS = 0.005
_PIECE_BYTES = 256 << 10
#: A reply ends with the piece that takes it past either of these.
_REPLY_SECONDS = 0.05
_REPLY_BYTES = 1 << 20

_number = struct.Struct("<Q").pack


class Table:
    def __init__(self, definition: Definition) -> None:
        # Results are encoded as a column of rows, never as the declared array of them.
        assert isinstance(definition.result, columns.Array)
        definition.result = definition.result.element
        self._definition = definition
        self._function: Any = None
        self._streams: dict[int, _Stream] = {}

    def begin(self) -> None:
        self._function = _as_generator_function(self._definition.load_function())

    def end(self) -> None:
        self._streams.clear()
        self._function = None

    def handle(self, request: wire.Request) -> wire.Writer:
        if request.operation == wire.DESTROY:
            self._streams.pop(request.place_id, None)
            return []
        rows_max = int.from_bytes(next(request.buffers), "little")
        if request.place_id not in self._streams:
            self._streams[request.place_id] = _Stream(self._definition)
        stream = self._streams[request.place_id]
        if request.operation == wire.EXPAND:
            arguments = self._definition.decode_arguments(request.buffers, request.row_end)
            stream.start(self._function, arguments, request.row_end)
        return stream.reply(rows_max)


def _as_generator_function(function: Any) -> Function:
    """Calling the result runs no user code and cannot fail: only iterating does."""
    if type(function) is FunctionType:
        code = function.__code__
        if code.co_flags & GENERATOR_FLAG and not code.co_kwonlyargcount:
            return function

    def rows(*arguments: Any) -> Iterator[Any]:
        result = function(*arguments)
        if hasattr(result, "__next__"):
            yield from result
        elif result is not None:
            yield result

    return rows


def _noting_starts(
    calls: Iterator[Iterator[Any]], values: list[Any], starts: list[int]
) -> Iterator[Iterator[Any]]:
    """`values` is being extended meanwhile, so its length is where each call's rows start."""
    for call in calls:
        starts.append(len(values))
        yield call


class _Stream:
    """The calls of one partition of one LATERAL VIEW.

    It is part of no reference cycle, so dropping it closes the generator that it has suspended.
    """

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._shape = Shape(definition)
        self._on_error = FailedRows(definition)
        self._piece_rows = 1
        self._values: list[Any] = []
        self._starts: list[int] = []
        self._arguments: list[Sequence[Any]] = []
        self._rows: Iterator[Any] = iter(())
        self._calls_begun = 0
        self._failed_rows = 0
        self._first_failure = ""

    def start(self, function: Function, arguments: list[Sequence[Any]], count: int) -> None:
        calls = map(function, *arguments) if arguments else starmap(function, repeat((), count))
        self._rows = chain.from_iterable(_noting_starts(calls, self._values, self._starts))
        self._arguments = arguments
        self._calls_begun = 0

    def reply(self, rows_left: int) -> wire.Writer:
        pieces: wire.Writer = []
        piece_count = reply_bytes = self._failed_rows = 0
        is_last = False
        now = monotonic()
        deadline = now + _REPLY_SECONDS
        while rows_left and not is_last and reply_bytes < _REPLY_BYTES and now < deadline:
            is_last = self._draw(min(self._piece_rows, rows_left))
            rows_left -= len(self._values)
            piece = self._take_piece()
            pieces += piece
            piece_count += 1
            piece_bytes = sum(map(len, piece))
            reply_bytes += piece_bytes
            before, now = now, monotonic()
            if piece_bytes < _PIECE_BYTES and now - before < _PIECE_SECONDS:
                self._piece_rows = min(2 * self._piece_rows, _PIECE_ROWS_MAX)
            else:
                self._piece_rows = max(self._piece_rows // 8, 1)
        failure = self._first_failure.encode(errors="backslashreplace")
        return [
            _number(is_last),
            _number(self._failed_rows),
            failure,
            _number(piece_count),
            *pieces,
        ]

    def _draw(self, count: int) -> bool:
        """Draws at most `count` rows into `_values`. Returns whether the batch has run out."""
        try:
            self._values.extend(self._shape.guarded(islice(self._rows, count)))
        except BaseException as error:
            self._fail(error, len(self._values), self._on_error.forgives(error))
            # `extend` has kept the earlier rows, and the chain goes on with the next call.
            self._values.append(self._shape.null_row)
            return False
        return len(self._values) < count

    def _take_piece(self) -> wire.Writer:
        values, starts = self._values, self._starts
        try:
            column = self._shape.encode(values)
        except Failure:
            self._fail_unfit_values()
            column = self._shape.encode(values)
        piece = [_number(len(values)), struct.Struct(f"<{len(starts)}I").pack(*starts), *column]
        self._calls_begun += len(starts)
        values.clear()
        starts.clear()
        return piece

    def _fail_unfit_values(self) -> None:
        for position, value in enumerate(self._values):
            try:
                self._shape.encode([value])
            except Failure as failure:
                self._fail(failure, position, self._on_error.are_allowed)
                self._values[position] = self._shape.null_row

    def _fail(self, error: BaseException, position: int, is_forgiven: bool) -> None:
        """Fails the statement over the value at `position`, or only counts it."""
        if not is_forgiven:
            raise self._described(error, position) from None
        self._first_failure = self._first_failure or self._described(error, position).summary
        self._failed_rows += 1

    def _described(self, error: BaseException, position: int) -> Failure:
        if not isinstance(error, Failure):
            error = self._definition.raised("Error in UDTF execution", error)
        row = self._calls_begun + sum(start <= position for start in self._starts) - 1
        return error.showing(column[row] for column in self._arguments)
