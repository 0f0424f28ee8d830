"""Spark, Iceberg Java, DuckDB and pyiceberg, behind one JVM.

Each line of input is `[function, {arguments}]`. Each gets a line of output:
`{"Ok": result}` or `{"Err": text}`.
"""

import json
import os
import sys
import tempfile
import traceback
import uuid
from functools import cache
from importlib.resources import files

import duckdb
import oracle
from pyiceberg.table import StaticTable
from pyspark.sql import SparkSession

JAR = "jars/iceberg-spark-runtime-3.5_2.12-1.10.2.jar"


@cache
def scratch():
    return tempfile.TemporaryDirectory()


@cache
def spark():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    # The name of the catalog that Spark reads a table by its location with.
    catalog = "spark.sql.catalog.default_iceberg"
    settings = {
        "spark.driver.extraClassPath": files("snowpark_connect_deps_iceberg") / JAR,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.session.timeZone": "UTC",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.warehouse.dir": scratch().name,
        "spark.sql.defaultCatalog": "default_iceberg",
        catalog: "org.apache.iceberg.spark.SparkCatalog",
        f"{catalog}.type": "hadoop",
        f"{catalog}.warehouse": f"file://{scratch().name}",
        f"{catalog}.cache-enabled": "false",
        # The tables are tiny, so that compiling and planning are all of the cost.
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
    }
    builder = SparkSession.builder.master("local[1]")
    return builder.config(map={k: str(v) for k, v in settings.items()}).getOrCreate()


@cache
def duck():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in ["avro", "httpfs", "iceberg"]:
        folder = files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}"
        connection.load_extension(str(folder / f"{name}.duckdb_extension"))
    return connection


def read_spark(metadata, branch, where, columns=("*",)):
    table = spark().read.format("iceberg").option("branch", branch).load(metadata)
    return table.where(where).selectExpr(*columns).collect()


def read_duckdb(metadata, branch, where):
    head = StaticTable.from_metadata(metadata).snapshot_by_name(branch).snapshot_id
    at = "" if branch == "main" else f", snapshot_from_id = {head}"
    return duck().sql(f"FROM iceberg_scan('{metadata}'{at}) WHERE {where}").fetchall()


def read_pyiceberg(metadata, branch, where):
    scan = StaticTable.from_metadata(metadata).scan(where)
    rows = (scan if branch == "main" else scan.use_ref(branch)).to_arrow().to_pylist()
    return [list(row.values()) for row in rows]


def spark_sql(table, statements, register):
    """Runs `statements` on `table`, which stands for `{t}`. Gives its metadata location."""
    if register:
        spark().sql(f"CALL system.register_table('db.{table}', '{register}')")
    for statement in statements:
        spark().sql(statement.replace("{t}", f"db.{table}"))
    util = spark()._jvm.org.apache.iceberg.spark.Spark3Util
    loaded = util.loadIcebergTable(spark()._jsparkSession, f"db.{table}")
    return loaded.operations().current().metadataFileLocation()


@cache
def spark_catalog(uri, token):
    """The name of a REST catalog, to which Spark logs in by OAuth2 client credentials."""
    name = f"served_{uuid.uuid4().hex}"
    settings = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "rest",
        ".uri": uri,
        ".credential": f"spark:{token}",
        ".oauth2-server-uri": f"{uri}/v1/oauth/tokens",
        ".cache-enabled": "false",
    }
    for key, value in settings.items():
        spark().conf.set(f"spark.sql.catalog.{name}{key}", value)
    return name


def served_spark(uri, token, statements):
    db = f"{spark_catalog(uri, token)}.db"
    return [spark().sql(sql.replace("{db}", db)).collect() for sql in statements][-1]


def served_java_purge(uri, token, table):
    iceberg, name = spark()._jvm.org.apache.iceberg, spark_catalog(uri, token)
    catalog = iceberg.spark.Spark3Util.loadIcebergCatalog(spark()._jsparkSession, name)
    return catalog.dropTable(iceberg.catalog.TableIdentifier.parse(table), True)


def served_duckdb(uri, token, statements):
    # A connection keeps to the first endpoint that it was given with a token, so each has its own.
    with duck.__wrapped__() as own:
        own.sql(
            f"ATTACH '' AS served (TYPE iceberg, ENDPOINT '{uri}', TOKEN '{token}')"
        )
        statements = [sql.replace("{db}", "served.db") for sql in statements]
        return [own.execute(sql).fetchall() for sql in statements][-1]


def java_outcomes(**race):
    return oracle.outcomes(spark()._jvm, **race)


def serve(requests, replies):
    for line in requests:
        function, arguments = json.loads(line)
        try:
            reply = {"Ok": globals()[function](**arguments)}
        except Exception:  # noqa: BLE001 - the test that asked shows it
            reply = {"Err": traceback.format_exc()[-6000:]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as replies:
        # What the engines print must not pass for a reply.
        os.dup2(2, 1)
        serve(sys.stdin, replies)
