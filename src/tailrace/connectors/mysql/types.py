"""The logical type of each native type."""

import re
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

from tailrace.connectors.mysql.syntax import STRING, unescape
from tailrace.model.tables import Column
from tailrace.model.types import TEXT, DataType, Extra, Kind

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
TEXTS = {"tinytext", "text", "mediumtext", "longtext"}
BLOBS = {"tinyblob", "blob", "mediumblob", "longblob"}
GEOMETRIES = {"geometry", "geomcollection", "geometrycollection"} | {
    f"{many}{shape}" for many in ("", "multi") for shape in ("point", "linestring", "polygon")
}
MOST_DIGITS, MOST_SCALE = 65, 30

_DATES = {"date": Kind.DATE, "datetime": Kind.TIMESTAMP, "timestamp": Kind.INSTANT}
_UNSIZED = {
    "year": DataType(Kind.INTEGER, bits=16),
    "json": DataType(Kind.JSON),
    "uuid": DataType(Kind.UUID),
    "inet4": DataType(Kind.STRING, length=15),
    "inet6": DataType(Kind.STRING, length=45),
    **dict.fromkeys((*TEXTS, "enum", "set"), TEXT),
    **dict.fromkeys((*BLOBS, *GEOMETRIES), DataType(Kind.BINARY)),
}
_BINARY_CHARSET = 63
_FIELD_NATIVES = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.TIME: "time({fraction})",
    FIELD_TYPE.DATETIME: "datetime({fraction})",
    FIELD_TYPE.TIMESTAMP: "timestamp({fraction})",
    FIELD_TYPE.BIT: "bit({length})",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
}


def base_type(native: str) -> str:
    return re.split(r"\W", native, maxsplit=1)[0]


def is_large(column: Column) -> bool:
    """Whether the values lie outside the row, and so can have any size."""
    base = base_type(column.native)
    return base in TEXTS | BLOBS | GEOMETRIES | {"json"} if base else column.type.length is None


def labels(native: str) -> list[str]:
    """The members of an enum or a set."""
    return [unescape(string) for string in re.findall(STRING, native, re.DOTALL)]


def logical_type(native: str, *, is_mariadb: bool) -> DataType | None:
    """None for a type that Tailrace does not know."""
    base = base_type(native)
    if base in _UNSIZED:
        return _UNSIZED[base]
    sizes = [int(size) for size in re.findall(r"(?<=[(,])\d+", native)]
    size = sizes[0] if sizes else 0
    if base in INTEGER_BITS:
        return DataType(Kind.INTEGER, bits=INTEGER_BITS[base], unsigned="unsigned" in native)
    if base in _DATES:
        return DataType(_DATES[base], scale=None if base == "date" else size, extras=frozenset({Extra.ZERO_DATE}))
    match base:
        case "bit" if size == 1:
            return DataType(Kind.BOOLEAN)
        case "bit":
            return DataType(Kind.INTEGER, bits=min(n for n in INTEGER_BITS.values() if n >= size), unsigned=True)
        case "decimal":
            return DataType(Kind.DECIMAL, precision=size, scale=sizes[1])
        case "float" | "double":
            extras = frozenset(() if is_mariadb else {Extra.NEGATIVE_ZERO})
            return DataType(Kind.FLOAT, bits=32 if base == "float" else 64, extras=extras)
        case "time":
            return DataType(Kind.TIME, scale=size, extras=frozenset({Extra.END_OF_DAY, Extra.LONG_TIME}))
        case "char" | "varchar":
            return DataType(Kind.STRING, length=size, padded=base == "char", extras=TEXT.extras)
        case "binary" | "varbinary":
            return DataType(Kind.BINARY, length=size, padded=base == "binary")
    return None


def result_column(field: Any, *, is_mariadb: bool) -> Column:
    """A query's column, from its field descriptor. That does not tell a string's own type, so it has no native one."""
    unsigned = bool(field.flags & FLAG.UNSIGNED)
    native = _FIELD_NATIVES.get(field.type_code, "").format(fraction=min(field.scale, 6), length=field.length)
    if field.type_code == FIELD_TYPE.NEWDECIMAL:
        digits = field.length - (field.scale > 0) - (not unsigned)
        if digits > MOST_DIGITS or field.scale > MOST_SCALE:
            return Column(field.name, DataType(Kind.DECIMAL))
        native = f"decimal({max(digits, field.scale, 1)},{field.scale})"
    if native == "tinyint" and field.length == 1 and not unsigned:
        native = "tinyint(1)"
    if unsigned and base_type(native) in (*INTEGER_BITS, "decimal"):
        native += " unsigned zerofill" if field.flags & FLAG.ZEROFILL else " unsigned"
    if type := logical_type(native, is_mariadb=is_mariadb):
        return Column(field.name, type, native=native)
    bounded = field.type_code in (FIELD_TYPE.STRING, FIELD_TYPE.VAR_STRING) and field.org_table and field.length
    if field.charsetnr == _BINARY_CHARSET and field.type_code != FIELD_TYPE.NULL:
        return Column(field.name, DataType(Kind.BINARY, length=field.length if bounded else None))
    return Column(field.name, DataType(Kind.STRING, length=field.length // 4 if bounded else None, extras=TEXT.extras))
