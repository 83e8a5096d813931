"""Answers queries.json with hudi-rs, in answers.json. hudiread.go describes both."""

import base64
import datetime
import json
import math
import os
from pathlib import Path
from typing import NotRequired, TypeAlias, TypedDict

import pyarrow as pa
from hudi import HudiReadOptions, HudiTableBuilder

Json: TypeAlias = bool | int | float | str | list["Json"] | dict[str, "Json"] | None

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Query(TypedDict):
    path: str
    as_of: str
    read_optimized: bool


class Answer(TypedDict):
    error: NotRequired[str]
    columns: list[dict[str, str]]
    rows: list[dict[str, Json]]


def timestamp(value: pa.TimestampScalar) -> str:
    per_second = TICKS_PER_SECOND[value.type.unit]
    seconds, ticks = divmod(value.value, per_second)
    whole = (EPOCH + datetime.timedelta(seconds=seconds)).replace(tzinfo=None)
    digits = 9 if value.type.unit == "ns" else 6
    fraction = ticks * 10**digits // per_second
    return f"{whole.isoformat()}.{fraction:0{digits}}{'Z' if value.type.tz else ''}"


def to_json(value: pa.Scalar) -> Json:
    kind = value.type
    if not value.is_valid:
        return None
    if pa.types.is_struct(kind):
        return {field.name: to_json(value[i]) for i, field in enumerate(kind)}
    if pa.types.is_map(kind):
        entries = sorted(value.values, key=lambda entry: entry[0].as_py())
        return {entry[0].as_py(): to_json(entry[1]) for entry in entries}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return [to_json(item) for item in value.values]
    if pa.types.is_timestamp(kind):
        return timestamp(value)
    if pa.types.is_decimal(kind):
        return format(value.as_py(), "f")
    match value.as_py():
        case float(number) if not math.isfinite(number):
            return json.dumps(number)
        case bool() | int() | float() | str() as plain:
            return plain
        case bytes(data):
            return base64.b64encode(data).decode()
        case datetime.date() as day:
            return day.isoformat()
    raise TypeError(f"no JSON form for {kind}")


def read(query: Query) -> list[pa.RecordBatch]:
    builder = HudiTableBuilder.from_base_uri(query["path"])
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        storage = {"aws_endpoint_url": endpoint, "aws_allow_http": "true"}
        builder = builder.with_options(storage)
    options = HudiReadOptions()
    if query["as_of"]:
        options = options.with_as_of_timestamp(query["as_of"])
    if query["read_optimized"]:
        key = "hoodie.read.use.read_optimized.mode"
        options = options.with_hudi_option(key, "true")
    return list(builder.build().read(options))


def answer(query: Query) -> Answer:
    try:
        batches = read(query)
    except BaseException as error:  # noqa: BLE001 - a panic in Rust is no Exception.
        return {"error": f"{type(error).__name__}: {error}", "columns": [], "rows": []}
    # Batches from files of different ages can have different columns.
    types = {f.name: str(f.type) for batch in batches for f in batch.schema}
    rows: list[dict[str, Json]] = []
    for batch in batches:
        columns = {f.name: [to_json(v) for v in batch[f.name]] for f in batch.schema}
        rows += (
            {name: columns[name][i] if name in columns else None for name in types}
            for i in range(batch.num_rows)
        )
    return {"columns": [{"name": n, "type": t} for n, t in types.items()], "rows": rows}


def main() -> None:
    queries: list[Query] = json.loads(Path("queries.json").read_bytes())
    answers = json.dumps([answer(query) for query in queries], separators=(",", ":"))
    Path("answers.json").write_text(answers)


if __name__ == "__main__":
    main()
