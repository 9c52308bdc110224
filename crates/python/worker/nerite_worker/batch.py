"""Calls a scalar function that takes whole columns."""

from __future__ import annotations

from itertools import groupby

from nerite_worker import columns, stored, vector
from nerite_worker.failures import Failure, described

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

    from nerite_worker.definition import Definition
    from nerite_worker.on_error import FailedRows
    from nerite_worker.wire import Writer

#: How many of a column's values an error shows.
_SHOWN_ROWS_MAX = 5


class Batch:
    """One request. It takes several calls if a plain parameter varies, or a failure is retried."""

    def __init__(
        self,
        function: Callable[..., Any],
        forms: list[int],
        definition: Definition,
        buffers: list[memoryview],
        count: int,
        failed: FailedRows,
    ) -> None:
        self._function = function
        self._definition = definition
        self._buffers = buffers
        self._count = count
        self._failed = failed
        reader = iter(buffers)
        self._parameters = [
            (form, codec, vector.decode(form, codec, reader, count))
            for form, codec in zip(forms, definition.arguments)
        ]
        self._results: list[Any] = []

    def reply(self) -> Writer:
        for start, end in self._runs():
            column = self._call(start, end)
            if column is not None:
                return self._failed.reply_with(column)
        return self._failed.reply(self._results, lambda row: self._shown(row, row + 1))

    def _runs(self) -> Iterator[tuple[int, int]]:
        """Cuts the batch wherever a plain parameter changes, so each call has one value."""
        keys = [
            _keys(codec, column)
            for form, codec, column in self._parameters
            if form == vector.PLAIN and not _is_constant_number(column)
        ]
        if all(column.count(column[0]) == self._count for column in keys):
            yield 0, self._count
            return
        start = 0
        for _, rows in groupby(zip(*keys)):
            end = start + len(list(rows))
            yield start, end
            start = end

    def _call(self, start: int, end: int) -> Writer | None:
        """Adds to the results, unless it can give the whole batch's already encoded."""
        try:
            returned = self._function(*self._arguments(start, end))
            if end - start == self._count:
                column = _encoded_numbers(self._definition.result, returned, self._count)
                if column is not None:
                    return column
            results = _to_list(returned, end - start)
        except BaseException as error:
            if not self._failed.forgives(error):
                raise self._failure(error, start, end) from None
            if end - start == 1:
                self._failed.add(start, lambda: self._failure(error, start, end))  # noqa: F821
                self._results.append(None)
                return None
        else:
            if len(results) != end - start:
                raise Failure(
                    f"its result {described(returned)} has {len(results)} rows, "
                    f"not equal to input rows ({end - start})"
                )
            self._results += results
            return None
        # Outside the handler, or each exception would be chained to the one before.
        middle = (start + end) // 2
        self._call(start, middle)
        self._call(middle, end)
        return None

    def _arguments(self, start: int, end: int) -> Iterator[Any]:
        for form, codec, column in self._parameters:
            rows = column[start : start + 1 if form == vector.PLAIN else end]
            if self._failed.are_allowed and isinstance(codec, columns.CONTAINERS):
                from copy import deepcopy

                # A retry must not see what the failed call did to its arguments.
                rows = deepcopy(rows)
            yield vector.passed(form, codec, rows)

    def _failure(self, error: BaseException, start: int, end: int) -> Failure:
        failure = self._definition.raised("Error in vectorized UDF", error)
        return failure.showing(self._shown(start, end))

    def _shown(self, start: int, end: int) -> list[Any]:
        arguments = self._definition.decode_arguments(iter(self._buffers), self._count)
        return [
            column[start] if form == vector.PLAIN else _Preview(column[start:end])
            for (form, _, _), column in zip(self._parameters, arguments)
        ]


class _Preview:
    def __init__(self, column: Any) -> None:
        self._column = column

    def __repr__(self) -> str:
        shown = list(map(repr, self._column[:_SHOWN_ROWS_MAX]))
        if len(self._column) > _SHOWN_ROWS_MAX:
            shown.append(f"and {len(self._column) - _SHOWN_ROWS_MAX} more")
        return f"[{', '.join(shown)}]"


def _is_constant_number(column: Any) -> bool:
    return isinstance(column, memoryview) and bytes(column) == bytes(column[:1]) * len(column)


def _keys(codec: columns.Codec, column: Any) -> list[Any]:
    """Equal only where the function could not tell the values apart.

    `==` confuses 0.0 with -0.0, and the two instants of a time that the clocks repeat.
    """
    is_float = isinstance(codec, columns.Number) and codec.code in "fd"
    needs_repr = is_float or isinstance(codec, (stored.TimestampTz, *columns.CONTAINERS))
    return list(map(repr, column) if needs_repr else column)


def _converter(returned: Any) -> Any:
    """The module that reads this kind of column, if it is one of a library's."""
    if hasattr(returned, "to_pylist"):
        from nerite_worker import arrow_columns

        return arrow_columns
    if getattr(returned, "ndim", 0) > 0:
        from nerite_worker import numpy_columns

        return numpy_columns
    return None


def _encoded_numbers(codec: columns.Codec, returned: Any, count: int) -> Writer | None:
    converter = _converter(returned)
    if converter is None or not isinstance(codec, columns.Number) or len(returned) != count:
        return None
    column: Writer | None = converter.encoded_numbers(codec, returned)
    return column


def _to_list(returned: Any, count: int) -> list[Any]:
    if isinstance(returned, list):
        return returned
    converter = _converter(returned)
    if converter is not None:
        rows: list[Any] = converter.to_list(returned)
        return rows
    return [returned.as_py() if hasattr(returned, "as_py") else returned] * count
