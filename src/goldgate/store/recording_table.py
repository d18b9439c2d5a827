"""The local cache of answers' model calls. A reply lies here, not in memory, until it is used."""

import sqlite3
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from goldgate.records.answers import Answer, ModelCall
from goldgate.records.limits import MIB
from goldgate.store.connection import Connection
from goldgate.store.masker import Masker
from goldgate.store.table_rows import as_json

REQUEST_BYTES = 8 * MIB  # that one command keeps, to show how a later request differs
# Of the runs whose numbers the query in braces gives.
ANSWERS_OF_RUNS = """
    SELECT answer FROM trials WHERE run IN ({0})
    UNION ALL SELECT json_extract(trial, '$.answer.id') FROM unfinished WHERE run IN ({0})"""
_LISTED = "SELECT number FROM runs WHERE id IN (SELECT value FROM json_each(?1))"
_decode = msgspec.json.Decoder(tuple[ModelCall, ...]).decode


class RecordingTable:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._request_room = connection, REQUEST_BYTES

    def put(self, answer: Answer) -> Answer:
        """The answer less its replies, which `restore` brings back."""
        calls = answer.model_calls or ()
        if not any(call.digest for call in calls) or any(call.sealed == "" for call in calls):
            return answer
        if self._request_room > 0:
            self._request_room -= len(msgspec.json.encode([call.request for call in calls]))
        else:
            calls = tuple(replace(call, request=None) for call in calls)
        masked = Masker().answer(Answer(model_calls=calls, id=answer.id)).model_calls or ()
        sql = "INSERT OR IGNORE INTO recordings VALUES (?, ?, ?)"
        self._connection.rows(sql, answer.id, as_json(_less_replies(masked)), as_json(masked))
        return replace(answer, model_calls=_less_replies(calls))

    def restore(self, answer: Answer) -> Answer:
        """The answer with its replies. If they have expired meanwhile, it has none."""
        calls = answer.model_calls or ()
        if all(call.sealed != "" for call in calls):
            return answer
        sql = "SELECT replies FROM recordings WHERE answer = ?"
        found = self._connection.rows(sql, answer.id)
        lost = tuple(replace(call, sealed=None) for call in calls)
        return replace(answer, model_calls=_decode(found[0][0]) if found else lost)

    def expire(self, run_ids: Collection[str]) -> None:
        """Drops the recordings that only these runs have, or none."""
        kept = ANSWERS_OF_RUNS.format(f"SELECT number FROM runs WHERE number NOT IN ({_LISTED})")
        listed = as_json(list(run_ids))
        with self._connection.transaction() as db:
            db.execute(f"DELETE FROM recordings WHERE answer NOT IN ({kept})", (listed,))
            db.execute(
                "DELETE FROM pulled WHERE path GLOB 'refs/*' "
                "AND run_id IN (SELECT value FROM json_each(?))",
                (listed,),
            )


def with_calls(db: sqlite3.Connection, answer: Answer) -> Answer:
    """A stored answer with each of its model calls, if they are still kept."""
    if not answer.model_calls:
        return answer
    row = db.execute("SELECT calls FROM recordings WHERE answer = ?", (answer.id,)).fetchone()
    return replace(answer, model_calls=_decode(row[0])) if row else answer


def without_recording(answer: Answer) -> Answer:
    """What lasts of its model calls: which models were asked, what failed, what was replayed."""
    if not answer.model_calls:
        return answer
    kinds = (
        ModelCall("", model=call.model, asker=call.asker, replayed=call.replayed, error=call.error)
        for call in answer.model_calls
    )
    return replace(answer, model_calls=tuple(dict.fromkeys(kinds)))


def _less_replies(calls: tuple[ModelCall, ...]) -> tuple[ModelCall, ...]:
    """And less their requests."""
    return tuple(
        replace(call, sealed="" if call.is_recorded else None, reply=None, request=None)
        for call in calls
    )
