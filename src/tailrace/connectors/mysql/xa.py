"""Prepared transactions, through XA."""

import time

from tailrace.connectors.mysql.session import MySqlSession
from tailrace.connectors.mysql.syntax import literals
from tailrace.connectors.sql.prepared import PreparedTransactions, TransactionId

_UNKNOWN_ID, _ROLLED_BACK = 1397, 1402
_DETACH_SECONDS = 30


class XaTransactions(PreparedTransactions):
    def __init__(self, session: MySqlSession) -> None:
        self._session = session

    def allow_temporary_tables(self) -> bool:
        """Upserts need them. Returns False if the account cannot have them in a prepared transaction."""
        return self._session.try_setting("xa_detach_on_prepare = 0") or not any(
            detaches for (detaches,) in self._session.query("SELECT @@xa_detach_on_prepare")
        )

    def begin(self, id: TransactionId) -> None:
        self.allow_temporary_tables()
        self._session.execute(f"XA START {_xid(id)}", f"begin the transaction {id}")

    def prepare(self, id: TransactionId) -> None:
        """Other connections can finish it only after the server has seen this one close."""
        session, doing = self._session, f"prepare the transaction {id}"
        ((thread,),) = session.query("SELECT connection_id()", doing)
        session.execute(f"XA END {_xid(id)}", doing)
        session.execute(f"XA PREPARE {_xid(id)}", doing)
        session.close()
        deadline = time.monotonic() + _DETACH_SECONDS
        lingering = f"SELECT 1 FROM information_schema.processlist WHERE id = {thread}"
        while session.query(lingering, doing) and time.monotonic() < deadline:
            time.sleep(0.01)

    def pending(self) -> list[TransactionId]:
        """The server does not say which database they touched, but no two sinks share a run."""
        rows = self._session.query("XA RECOVER", "list the prepared transactions")
        ids = (TransactionId.parse(_text(data, length)) for _, length, _, data in rows)
        return [id for id in ids if id]

    def commit(self, id: TransactionId) -> None:
        self._session.execute(f"XA COMMIT {_xid(id)}", f"commit the transaction {id}")

    def rollback(self, id: TransactionId) -> None:
        """One whose connection is still open counts as unknown. It holds up the fence, which then tries again."""
        self._session.execute_unless({_UNKNOWN_ID, _ROLLED_BACK}, f"XA ROLLBACK {_xid(id)}", f"roll back {id}")


def _xid(id: TransactionId) -> str:
    return literals((id.scope, id.unit))


def _text(data: bytes | str, scope_length: int) -> str:
    text = data if isinstance(data, str) else data.decode("latin1")
    return f"{text[:scope_length]}.{text[scope_length:]}"
