"""Fits each column's logical type to its values, since any column can hold any value.

One scan gives the distinct *shapes* in each column. A shape is a storage class (or ``infinite``), followed by a colon
if the declared type holds the value. For a time, a sample of the same spelling follows the colon.
"""

from dataclasses import asdict, replace
from functools import reduce

from tailrace.connectors.sql.session import Session
from tailrace.connectors.sqlite import definitions
from tailrace.connectors.sqlite.spelling import TEMPORAL, recognise
from tailrace.connectors.sqlite.syntax import full_match, quote
from tailrace.connectors.sqlite.types import BLOB, EXACT_REAL_DIGITS, INTEGER, NUMBER, REAL, Affinity, affinity_of
from tailrace.model.tables import Column, Index, Json, Table
from tailrace.model.types import TEXT, DataType, Extra, Kind
from tailrace.values.arrow import MAX_DECIMAL_DIGITS

_ALWAYS = "1"
_UUID = "-".join("[0-9a-f]" * digits for digits in (8, 4, 4, 4, 12))


def fit_to_values(session: Session, table: Table, relation: str) -> Table:
    aggregates = ", ".join(f"group_concat(DISTINCT {_shape(column)})" for column in table.columns)
    (row,) = session.query(f"SELECT {aggregates} FROM {relation}", f"read {table.id}")
    shapes = {name: set(found.split(",") if found else ()) for name, found in zip(table.column_names, row, strict=True)}
    columns = tuple(_fitted(column, shapes[column.name] - {"null"}) for column in table.columns)
    notes = [
        _note(table, declared, fitted)
        for declared, fitted in zip(table.columns, columns, strict=True)
        if fitted.type != declared.type or "mixed" in fitted.details
    ]
    fitted = replace(table, columns=columns, notes=(*table.notes, *notes, *_left_behind(table)))
    return _with_honest_key(fitted, holds_null=any("null" in shapes[name] for name in table.primary_key))


def _with_honest_key(table: Table, *, holds_null: bool) -> Table:
    """SQLite lets a primary key hold NULL, even in several rows. Such a key identifies no row."""
    if not holds_null:
        keyed = (replace(each, nullable=False) if each.name in table.primary_key else each for each in table.columns)
        return replace(table, columns=tuple(keyed))
    unique = Index(f"{table.id.name}_key", table.primary_key, unique=True, details={"inline": True})
    note = f"{table.id}: its primary key holds NULL, so outside SQLite it becomes a unique index."
    details: Json = {**table.details, "declared_key": []}
    return replace(table, primary_key=(), indexes=(unique, *table.indexes), details=details, notes=(*table.notes, note))


def _left_behind(table: Table) -> list[str]:
    notes = [f"{table.id}: the trigger {name} is not copied." for name in table.details.get("triggers", ())]
    if definitions.has_words(table.details.get("body", ""), "(CHECK|COLLATE)"):
        notes.append(f"{table.id}: its checks and collations reach only a SQLite target.")
    return notes


def _note(table: Table, declared: Column, fitted: Column) -> str:
    name = f"{table.id}.{declared.name}"
    if "mixed" in fitted.details:
        return f"{name} mixes storage classes, so it travels as text that tells them apart: 7, 7.0, '7', x'07'."
    if not declared.native:
        return f"{name} has no declared type. By its values it is {fitted.type}."
    reason = "are not all spelled as one" if declared.type.kind in TEMPORAL else "do not all fit that"
    return f"{name} is declared {declared.native}, but its values {reason}, so it travels as {fitted.type}."


def _fitted(column: Column, shapes: set[str]) -> Column:
    if all(":" in shape for shape in shapes):
        if column.type.kind not in TEMPORAL or not shapes:
            return column
        if found := recognise(sorted(shape.partition(":")[2] for shape in shapes), column.type.kind):
            return replace(column, type=found[0], details=column.details | {"spelling": asdict(found[1])})
    type = _type_holding({shape.partition(":")[0] for shape in shapes}, column)
    return replace(column, type=type or TEXT, details=column.details | ({} if type else {"mixed": True}))


def _type_holding(classes: set[str], column: Column) -> DataType | None:
    affinity = affinity_of(column)
    # NUMERIC affinity stores a number in one way only, so a decimal gives the storage class back too.
    numbers = classes <= {"integer", "real"} and affinity is Affinity.NUMERIC
    if numbers and (len(classes) == 2 or column.type.kind is Kind.DECIMAL):
        return NUMBER
    if classes <= {"real", "infinite"}:
        return replace(REAL, extras=REAL.extras | {Extra.NEGATIVE_ZERO}) if affinity is Affinity.NONE else REAL
    return {"integer": INTEGER, "text": TEXT, "blob": BLOB}[classes.pop()] if len(classes) == 1 else None


def _shape(column: Column) -> str:
    # The column's own collation may be one that only its application has.
    value = f"({quote(column.name)} COLLATE BINARY)"
    tests = {"real": "0"} | _tests(column, value)
    sample = f" || {_sample(column.type.kind, value)}" if column.type.kind in TEMPORAL else ""
    branches = []
    for storage, test in tests.items():
        infinite = f"WHEN abs({value}) = 9e999 THEN 'infinite'" if storage == "real" else ""
        shape = f"CASE WHEN {test} THEN '{storage}:'{sample} {infinite} ELSE '{storage}' END"
        branches.append(f"WHEN '{storage}' THEN {shape}")
    return f"CASE typeof({value}) {' '.join(branches)} ELSE typeof({value}) END"


def _tests(column: Column, value: str) -> dict[str, str]:
    """For each storage class that the declared type allows, the condition under which it holds a value."""
    type = column.type
    # Most of SQLite's text functions stop at a NUL.
    no_nul = f"instr({value}, char(0)) = 0"
    match type.kind:
        case Kind.BOOLEAN:
            return {"integer": f"{value} BETWEEN 0 AND 1"}
        case Kind.INTEGER:
            return {"integer": "{} BETWEEN {} AND {}".format(value, *type.integer_range)}
        case Kind.FLOAT:
            return {"real": _ALWAYS}
        case Kind.BINARY:
            return {"blob": _ALWAYS}
        case Kind.DECIMAL if affinity_of(column) is Affinity.TEXT:
            return {"text": full_match(_decimal_pattern(type), value)}
        case Kind.DECIMAL:
            return _number_tests(type, value)
        case Kind.UUID:
            return {"text": f"{value} GLOB '{_UUID}' AND {no_nul}"}
        case Kind.JSON:
            return {"text": f"json_valid({value}) AND {no_nul}"}
        case Kind.STRING if type.length:
            few_bytes = f"length(CAST({value} AS BLOB)) <= {type.length}"
            return {"text": f"{few_bytes} OR length({value}) <= {type.length} AND {no_nul}"}
        case Kind.STRING:
            return {"text": _ALWAYS}
    return {"text": f"{_is_time(type.kind, value)} AND {no_nul}"}


def _decimal_pattern(type: DataType) -> str:
    if type.precision is None:
        return r"-?\d+(\.\d+)?"
    scale = type.scale or 0
    whole = rf"(0|[1-9]\d{{0,{type.precision - scale - 1}}})" if type.precision > scale else "0"
    # Up to Arrow's limit a decimal is written back with all of its scale, and without the sign of a zero.
    fraction = rf"\.\d{{{scale}}}" if type.precision <= MAX_DECIMAL_DIGITS else rf"(\.\d{{1,{scale}}})?"
    return rf"(?!-[0.]*$)-?{whole}{fraction if scale else ''}"


def _number_tests(type: DataType, value: str) -> dict[str, str]:
    if type.precision is None:
        return {"integer": _ALWAYS, "real": f"abs({value}) < 9e999"}
    scale = type.scale or 0
    limit = 10 ** (type.precision - scale)
    in_range = f"{value} > -{limit} AND {value} < {limit}"
    # Division rounds correctly, so this holds exactly for the float nearest to a decimal. round(x, n) is not as sure.
    factors = {10 ** min(scale, digits) for digits in (2, 4, 8, EXACT_REAL_DIGITS)}
    exact = " OR ".join(
        f"abs({value} * {factor}) < 1e{EXACT_REAL_DIGITS} AND round({value} * {factor}) / {factor} = {value}"
        for factor in sorted(factors)
    )
    return {"integer": in_range, "real": f"{in_range} AND ({exact})"}


def _is_time(kind: Kind, value: str) -> str:
    """The modifier makes SQLite compute the day, so 31 February and 24:00 come back changed."""
    if kind is Kind.TIME:
        return f"time(substr({value}, 1, 8), '+0 days') = substr({value}, 1, 8) AND {_has_plain_tail(value, 9)}"
    seconds = f"substr({value}, 1, 19)"
    moment = f"datetime({seconds}, '+0 days') = replace({seconds}, 'T', ' ') AND {_has_plain_tail(value, 20)}"
    day = f"date({value}, '+0 days') = {value}"
    return f"({moment} OR {day}) AND {value} NOT GLOB '0000*' AND {value} NOT GLOB '-*'"


def _has_plain_tail(value: str, start: int) -> str:
    return f"length({value}) < {start + len('.123456789+00:00')} AND substr({value}, {start}) NOT GLOB '*[^0-9.:Z+]*'"


def _sample(kind: Kind, value: str) -> str:
    """The value at a fixed second, with 1 for each later digit that is not 0. That leaves few distinct samples."""
    start = 9 if kind is Kind.TIME else 20
    tail = reduce(lambda text, digit: f"replace({text}, '{digit}', '1')", "23456789", f"substr({value}, {start})")
    clock = f"'00:00:00' || CASE WHEN length({value}) < {start} THEN '' ELSE {tail} END"
    if kind is Kind.TIME:
        return clock
    return f"'2000-01-01' || CASE WHEN length({value}) = 10 THEN '' ELSE substr({value}, 11, 1) || {clock} END"
