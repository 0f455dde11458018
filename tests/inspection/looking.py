import csv
import json
import random
import tomllib

import pyarrow as pa
import pyarrow.parquet as pq

from tests.cli.invoking import invoke

T = 1_700_000_000
FIELD_KEYS = {"src_field", "dst_field", "ts_field", "members_field", "filter"}
FIELD_KEYS |= {"list_separator", "time_unit"}


def report(*arguments, **options):
    result = invoke("inspect", *arguments, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def suggestion(*arguments):
    """The plain report, which is TOML."""
    result = invoke("inspect", *arguments)
    assert result.exit_code == 0, result.output
    return result.stdout, tomllib.loads(result.stdout)


def fields_of(config):
    return {key.removesuffix("_field"): value for key, value in config.items() if key in FIELD_KEYS}


def generate(make, count=300):
    """Records from a function of a generator, some people, a number and a time."""
    rng, people = random.Random(0), [f"p{n}" for n in range(60)]
    return [make(rng, rng.sample(people, 4), n, T + 600 * n) for n in range(count)]


def write(path, records):
    """In the format that the name says."""
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_struct_array(pa.array(records)), path)
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, dict.fromkeys(key for one in records for key in one))
            writer.writeheader()
            writer.writerows(records)
    return path


def events_file(folder, events):
    return write(folder / "e.csv", [{"src": a, "dst": b, "ts": ts} for a, b, ts in events])
