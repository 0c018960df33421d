"""Run an expression over the rows of a frame, in each database."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pandas as pd

from tests.support import require

_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "m": "interval", "O": "text"}


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _columns(frame):
    """Their declaration. NaN is NULL in odd rows, and stays NaN in even ones."""
    kinds = [
        "timestamp" + "tz" * (own.dt.tz is not None)
        if own.dtype.kind == "M"
        else _TYPES[own.dtype.kind]
        for _, own in frame.items()
    ]
    return ", ".join(
        ["place bigint", *(f"{_quoted(n)} {k}" for n, k in zip(frame, kinds, strict=True))]
    )


def _cells(frame):
    for _, own in frame.items():
        keeps_nan = (own.index % 2 == 0) & (own.dtype.kind == "f")
        yield own.astype(object).where(own.notna() | keeps_nan, None)


def in_sqlite(frame, expressions):
    frame = frame.assign(
        **{n: own.astype(str) for n, own in frame.items() if own.dtype.kind in "mM"}
    )
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"create table data ({_columns(frame)})")
        rows = zip(range(len(frame)), *_cells(frame), strict=True)
        database.executemany(f"insert into data values (?{', ?' * frame.shape[1]})", rows)
        return [_answers(database, expression) for expression in expressions]


def in_duckdb(frame, expressions):
    import duckdb
    import pyarrow as pa

    arrays = [
        pa.array(own.to_numpy(), mask=own.isna().to_numpy() & (own.index % 2 == 1))
        if own.dtype == float
        else pa.array(own)
        for _, own in frame.items()
    ]
    with closing(duckdb.connect()) as database:
        database.execute("set timezone = 'Asia/Kolkata'")
        database.register("given", pa.table([range(len(frame)), *arrays], ["place", *frame]))
        database.execute("create table data as from given")
        return [_answers(database, expression) for expression in expressions]


def in_postgresql(folder, frame, expressions):
    import psycopg

    options = "-c timezone=Asia/Kolkata -c standard_conforming_strings=off -c jit=off"
    with psycopg.connect(
        host=folder, user="tester", dbname="postgres", options=options
    ) as database:
        database.execute(f"create temporary table data ({_columns(frame)})")
        with database.cursor().copy("copy data from stdin") as copy:
            for row in zip(range(len(frame)), *_cells(frame), strict=True):
                copy.write_row(row)
        return [_answers(database, expression) for expression in expressions]


def _answers(database, expression):
    rows = database.execute(f"select {expression} from data order by place").fetchall()
    return pd.Series([value for (value,) in rows]).to_numpy()


@contextmanager
def postgresql_server():
    """Gives the folder of its socket. It listens on no port."""
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    control = shutil.which("pg_ctl", path=os.pathsep.join(folders))
    require(control and os.name == "posix", "PostgreSQL's server is not installed")
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(*arguments):
            command = [control, *arguments, "--pgdata", f"{folder}/data", "--silent"]
            subprocess.run(command, check=True, user=user, cwd=folder, timeout=120)

        run("init", "-o", "--username=tester --auth=trust --encoding=UTF8 --locale=C --no-sync")
        run(
            "start",
            "--log",
            f"{folder}/log",
            "-o",
            f"-k {folder} -c listen_addresses= -c fsync=off",
        )
        try:
            yield folder
        finally:
            run("stop", "--mode=immediate")
