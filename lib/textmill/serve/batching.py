"""Dynamic batching: requests that arrive while the model is busy are predicted together."""

import asyncio
from itertools import chain, islice
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from textmill.corpus.in_memory import InMemoryCorpus
from textmill.inference.persistence import Model
from textmill.inference.prediction_tables import build_prediction_columns

Rows = list[dict[str, Any]]
_MAX_BATCH_ROWS, _MAX_PENDING_ROWS = 500, 50_000


class Batcher:
    """A queue of prediction requests. There is no batching delay: an idle model starts at once."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._pending: list[tuple[InMemoryCorpus, asyncio.Future[Rows]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def predict_rows(self, rows: InMemoryCorpus) -> Rows:
        """Return one prediction for each of `rows`. A full queue gives HTTP 503."""
        if sum(len(pending_rows) for pending_rows, _ in self._pending) > _MAX_PENDING_ROWS:
            raise HTTPException(503, "Too many texts are waiting.", {"retry-after": "1"})
        future: asyncio.Future[Rows] = asyncio.get_running_loop().create_future()
        self._pending.append((rows, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._process_pending())
        return await future

    async def _process_pending(self) -> None:
        while self._pending:
            first_rows, request_count, row_count = self._pending[0][0], 0, 0
            for rows, _ in self._pending:
                row_count += len(rows)
                if request_count and (
                    row_count > _MAX_BATCH_ROWS or rows.column_names != first_rows.column_names
                ):
                    break
                request_count += 1
            batch, self._pending = self._pending[:request_count], self._pending[request_count:]
            results = await run_in_threadpool(self._predict_requests, [rows for rows, _ in batch])
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _predict_requests(self, requests: list[InMemoryCorpus]) -> list[Rows | Exception]:
        """Return the predictions of each request, or the exception that it caused."""
        model = self._model
        try:
            rows = InMemoryCorpus.concatenate_batches(requests)
            columns = build_prediction_columns(
                model, rows, model.predict(rows, flag_unfamiliar=True)
            )
        except Exception as error:  # retry singly, so that only the invalid request fails
            if len(requests) == 1:
                return [error]
            return list(
                chain.from_iterable(self._predict_requests([request]) for request in requests)
            )
        predictions = (
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        )
        return [list(islice(predictions, len(request))) for request in requests]
