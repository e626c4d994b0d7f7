"""Prepared transactions, for `is_exactly_once`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

_PREFIX = "_tailrace"


@dataclass(frozen=True)
class TransactionId:
    """Names one unit's transaction. `scope` has at most 42 characters and `unit` 24."""

    run: str
    unit: str

    @property
    def scope(self) -> str:
        return f"{_PREFIX}.{self.run}"

    def __str__(self) -> str:
        return f"{self.scope}.{self.unit}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        prefix, *parts = text.split(".")
        return cls(*parts) if prefix == _PREFIX and len(parts) == 2 else None


class PreparedTransactions(ABC):
    @abstractmethod
    def begin(self, id: TransactionId) -> None: ...

    @abstractmethod
    def prepare(self, id: TransactionId) -> None:
        """Afterwards any connection can commit the transaction, and this session can begin another."""

    @abstractmethod
    def pending(self) -> list[TransactionId]:
        """Tailrace's prepared transactions in this database."""

    @abstractmethod
    def commit(self, id: TransactionId) -> None: ...

    @abstractmethod
    def rollback(self, id: TransactionId) -> None: ...
