"""The one job model: settings, sources and sinks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from tailrace.model.connectors import Connector, Sink, Source
from tailrace.model.options import KEEPS_PROGRESS, Choice, Options, SinkOptions, SourceOptions
from tailrace.model.tables import Json


class Route(Choice):
    AUTO = "auto"
    RAW = "raw"
    FUSED = "fused"
    DATAFRAME = "dataframe"


class Env(Options):
    title: str | None = Field(None, alias="job.name")
    """A label for people. A job is known by its file and variables, or by `--name`."""

    mode: str = Field("BATCH", alias="job.mode")
    """Only `BATCH`."""

    parallelism: PositiveInt | None = None
    """Splits to copy at once. The default is Spark's number of cores."""

    chunk_rows: PositiveInt = 1_000_000
    """Rows in each split. A crash repeats only unfinished splits."""

    rate: PositiveFloat | None = Field(None, allow_inf_nan=False)
    """The most rows to read in a second, for the whole job."""

    reader_rate: PositiveInt | None = Field(None, alias="read_limit.rows_per_second")
    """The same for each reader, so the job's limit is this times `parallelism`, or times one if that is not set."""

    max_connections: int = Field(10, ge=2)
    """The most connections to one database."""

    route: Route = Route.AUTO
    """Forces every table to take one route through Spark."""

    cursor: str | None = None
    """Each run copies only the rows that are new or changed by this column since the last one."""

    cursor_lookback: NonNegativeFloat | None = Field(None, allow_inf_nan=False)
    """How far below the last cursor value to read again: seconds, or the column's own units. 0 only appends."""

    retries: NonNegativeInt = Field(3, alias="job.retry.times")
    """Restarts of a pipeline after a failure that may pass, such as a lost connection."""

    retry_seconds: NonNegativeFloat = Field(3, alias="job.retry.interval.seconds", allow_inf_nan=False)
    """The wait before each restart."""

    needless: ClassVar[Mapping[str, str]] = {
        "checkpoint.interval": "progress is saved as each split finishes",
        "checkpoint.timeout": "progress is saved as each split finishes",
        "savemode.execute.location": "save modes always run on the driver",
        "execution.parallelism": "it is Flink's",
    }
    unsupported: ClassVar[Mapping[str, object]] = dict.fromkeys(
        ("read_limit.bytes_per_second", "tag_filter", "jars", "custom_parameters", "shade.identifier")
    )

    @field_validator("mode")
    @classmethod
    def _only_batch(cls, mode: str) -> str:
        if mode.upper() != "BATCH":
            raise ValueError("only BATCH jobs can run")
        return "BATCH"

    @property
    def rows_per_second(self) -> float | None:
        limits = (self.rate, self.reader_rate and self.reader_rate * (self.parallelism or 1))
        return min(filter(None, limits), default=None)


@dataclass(frozen=True)
class SourceBlock:
    connector: Connector
    options: SourceOptions
    output: str | None = None
    parallelism: int | None = None
    where: str = ""

    def open(self) -> Source:
        return self.connector.open_source(self.options)

    @property
    def location(self) -> str:
        return self.open().location


@dataclass(frozen=True)
class SinkBlock:
    connector: Connector
    options: SinkOptions
    inputs: tuple[str, ...] = ()
    where: str = ""

    def open(self) -> Sink:
        return self.connector.open_sink(self.options)

    @property
    def location(self) -> str:
        return self.open().location


@dataclass(frozen=True)
class Job:
    name: str
    env: Env
    sources: tuple[SourceBlock, ...]
    sinks: tuple[SinkBlock, ...]
    recipe: Json = field(default_factory=dict)
    """How to build the job again, without any secret."""
    replace: bool = False
    """A new run copies everything again, whatever earlier runs did."""
    repeatable: bool = True
    """A finished run may simply be followed by another."""
    warnings: tuple[str, ...] = ()
    verified_tables: tuple[str, ...] = ()
    """Globs that narrow `verify` to the targets that these tables fill."""


def progress_options(options: Options) -> Json:
    """The options that saved progress depends on, where they differ from their defaults."""
    free = {name for name, info in type(options).model_fields.items() if KEEPS_PROGRESS in info.metadata}
    return options.model_dump(mode="json", by_alias=True, exclude=free, exclude_defaults=True)
