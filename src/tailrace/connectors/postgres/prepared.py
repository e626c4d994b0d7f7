"""PostgreSQL's prepared transactions."""

from tailrace.connectors.sql.prepared import PreparedTransactions, TransactionId
from tailrace.connectors.sql.session import Session


class PostgresPreparedTransactions(PreparedTransactions):
    def __init__(self, session: Session) -> None:
        self._session = session

    def begin(self, id: TransactionId) -> None:
        # A lost task's prepared transaction keeps its locks until a takeover, which only a failure brings about.
        self._session.execute("BEGIN; SET LOCAL lock_timeout = '120s'")

    def prepare(self, id: TransactionId) -> None:
        self._run("PREPARE TRANSACTION", id)

    def pending(self) -> list[TransactionId]:
        names = self._session.query("SELECT gid FROM pg_prepared_xacts WHERE database = current_database()")
        return [id for (name,) in names if (id := TransactionId.parse(name))]

    def commit(self, id: TransactionId) -> None:
        self._run("COMMIT PREPARED", id)

    def rollback(self, id: TransactionId) -> None:
        self._run("ROLLBACK PREPARED", id)

    def _run(self, command: str, id: TransactionId) -> None:
        self._session.execute(f"{command} {self._session.literal(str(id))}", f"{command} in {self._session.location}")
