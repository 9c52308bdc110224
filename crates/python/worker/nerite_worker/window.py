"""An aggregate over a window's frames. The server's `window` module describes the request.

Frames only move forward. One instance follows them for as long as it can: it accumulates
the rows that enter, and retracts those that leave. Otherwise a new one takes its place.

The instance lives on after `finish`, and a row may be fed more than once, so results and
arguments that the class could change are copied.
"""

from __future__ import annotations

import copy
from datetime import date, datetime
from decimal import Decimal

from nerite_worker import columns, sizes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterable

    from nerite_worker import wire
    from nerite_worker.definition import Definition
    from nerite_worker.feeder import Feeder

_IMMUTABLE = frozenset((type(None), bool, int, float, str, Decimal, date, datetime))
_POSITION_BYTES = 40


class Window:
    def __init__(self, state_class: Any, feeder: Feeder, definition: Definition) -> None:
        self._class = state_class
        self._feeder = feeder
        self._definition = definition
        self._has_containers = any(isinstance(c, columns.CONTAINERS) for c in definition.arguments)
        self._slides = self._is_distinct = False
        # The rows from position `_first` on; with DISTINCT, where their nearest equals are.
        self._first = 0
        self._rows: list[Any] = []
        self._before: list[int] = []
        self._after: list[int] = []
        # The instance, the frame that it holds, and its result if that has been asked for.
        self._state: Any = None
        self._frame = (-1, -1)
        self._latest: list[Any] = []

    def handle(self, request: wire.Request) -> wire.Writer:
        buffers, count = request.buffers, request.row_end - request.row_start
        self._slides, self._is_distinct, is_cut_short = map(bool, next(buffers))
        frames = list(zip(next(buffers).cast("Q"), next(buffers).cast("Q")))
        self._rows += self._feeder.rows(self._definition.decode_arguments(buffers, count), count)
        if self._is_distinct:
            self._before += next(buffers).cast("q")
            self._after += next(buffers).cast("q")

        unfinished = [frames.pop()] if is_cut_short else []
        results = self._follow(frames, wants_results=True)
        self._follow(unfinished, wants_results=False)
        self._forget_before(self._frame[0 if self._slides else 1])
        return [*self._definition.encode_results(results), self._bytes().to_bytes(8, "little")]

    def _follow(self, frames: Iterable[tuple[int, int]], wants_results: bool) -> list[Any]:
        accumulate, retract = self._feeder.accumulate, self._feeder.retract
        rows, first = self._rows, self._first
        is_plain = not (self._is_distinct or (self._slides and self._has_containers))
        state, (held_start, held_end), latest = self._state, self._frame, self._latest
        results: list[Any] = []
        for start, end in frames:
            if start != held_start or end != held_end:
                try:
                    if start == held_start:
                        pass
                    elif retract is None or start >= held_end:
                        state, held_end = self._class(), start
                    elif is_plain:
                        retract(state, rows[held_start - first : start - first])
                    else:
                        retract(state, self._leaving(held_start, start, held_end))
                    if is_plain:
                        accumulate(state, rows[held_end - first : end - first])
                    else:
                        accumulate(state, self._entering(held_end, end, start))
                except BaseException as error:
                    raise self._feeder.raised("Failed to create UDAF state", error) from None
                held_start, held_end = start, end
                latest.clear()
            if wants_results:
                if not latest:
                    try:
                        result = state.finish()
                        latest.append(result if type(result) in _IMMUTABLE else _copied(result))
                    except BaseException as error:
                        raise self._definition.raised("Error finalizing state", error) from None
                results += latest
        self._state, self._frame = state, (held_start, held_end)
        return results

    def _entering(self, start: int, end: int, frame_start: int) -> list[Any]:
        held = slice(start - self._first, end - self._first)
        rows = self._rows[held]
        if self._is_distinct:
            rows = [row for row, before in zip(rows, self._before[held]) if before < frame_start]
        return _copied(rows) if self._has_containers else rows

    def _leaving(self, start: int, end: int, frame_end: int) -> list[Any]:
        held = slice(start - self._first, end - self._first)
        rows = self._rows[held]
        if self._is_distinct:
            rows = [row for row, after in zip(rows, self._after[held]) if after >= frame_end]
        return rows

    def _forget_before(self, position: int) -> None:
        for held in (self._rows, self._before, self._after):
            del held[: position - self._first]
        self._first = position

    def _bytes(self) -> int:
        rows = sizes.mean_bytes(self._rows) * len(self._rows)
        return sizes.mean_bytes([self._state]) + rows + 2 * _POSITION_BYTES * len(self._before)


def _copied(value: Any) -> Any:
    """As `deepcopy`, but quick for what a column can hold."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is list or kind is tuple:
        return kind(value if _IMMUTABLE.issuperset(map(type, value)) else map(_copied, value))
    if kind is dict:
        return dict(zip(value, map(_copied, value.values())))
    return copy.deepcopy(value)
