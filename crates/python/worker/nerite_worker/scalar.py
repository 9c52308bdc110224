"""Scalar functions: one request carries a batch of arguments, and its reply the results.

The server's `scalar` module describes both.
"""

from __future__ import annotations

from itertools import repeat, starmap

from nerite_worker import columns, vector, wire
from nerite_worker.copies import copied
from nerite_worker.definition import GENERATOR_FLAG, Definition
from nerite_worker.failures import Failure
from nerite_worker.on_error import FailedRows

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Scalar:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._function: Any = None
        self._forms: list[int] | None = None

    def begin(self) -> None:
        definition = self._definition
        function = definition.load_function()
        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
        if flags & GENERATOR_FLAG:
            symbol = definition.located_symbol()
            raise Failure(f"{symbol} is a generator; return a value, or use CREATE TABLES FUNCTION")
        self._forms = vector.parameter_forms(function, definition)
        self._function = function

    def end(self) -> None:
        self._function = None

    def handle(self, request: wire.Request) -> wire.Writer:
        row_numbers, *buffers = request.buffers
        count, failed = request.row_end, FailedRows(self._definition)
        if self._forms is None:
            return self._call_per_row(buffers, count, row_numbers.cast("I"), failed)
        from nerite_worker.batch import Batch

        return Batch(self._function, self._forms, self._definition, buffers, count, failed).reply()

    def _call_per_row(
        self, buffers: list[memoryview], count: int, row_numbers: memoryview, failed: FailedRows
    ) -> wire.Writer:
        definition = self._definition

        def arguments_of(row: int) -> list[Any]:
            # Decoded anew, because the function may have changed them.
            return [column[row] for column in definition.decode_arguments(iter(buffers), count)]

        def failure(error: BaseException) -> Failure:
            row = len(results)
            number = row_numbers[row] if row_numbers else row
            phrase = f"Error in scalar UDF execution at row {number}"
            return definition.raised(phrase, error).showing(arguments_of(row))

        function, arguments = self._function, definition.decode_arguments(iter(buffers), count)
        # A loop in Python is no faster where calls are inlined, and a third slower before 3.11.
        calls = map(function, *arguments) if arguments else starmap(function, repeat((), count))
        if isinstance(definition.result, (*columns.CONTAINERS, columns.Binary)):
            calls = map(copied, calls)
        results: list[Any] = []
        while len(results) < count:
            try:
                # `extend` keeps the results before a failure, and `calls` goes on after it.
                results.extend(calls)
                if len(results) < count:
                    # The function raised it, and `extend` took that for the end of the rows.
                    raise StopIteration
            except BaseException as error:
                if not failed.forgives(error):
                    raise failure(error) from None
                failed.add(len(results), lambda: failure(error))  # noqa: F821
                results.append(None)
        return failed.reply(results, arguments_of)
