"""Appends one row at a time to `db.t`, until its input is closed.

It takes a URI, a token and the first id, and prints `[id, outcome]` for each row.
"""

import itertools
import json
import sys
import threading
import time

import pyarrow
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException, CommitStateUnknownException
from requests import RequestException


def append(uri, token, row):
    try:
        table = RestCatalog("ours", uri=uri, token=token).load_table("db.t")
    except RequestException:
        time.sleep(0.05)
        return "Refused"
    try:
        table.append(pyarrow.table({"id": [row], "part": ["a"], "n": [0]}))
    except CommitFailedException:
        return "Refused"
    except (CommitStateUnknownException, RequestException):
        return "Unknown"
    return "Acknowledged"


if __name__ == "__main__":
    uri, token, first = sys.argv[1:]
    until_closed = threading.Thread(target=sys.stdin.read, daemon=True)
    until_closed.start()
    for row in itertools.count(int(first)):
        print(json.dumps([row, append(uri, token, row)]), flush=True)
        if not until_closed.is_alive():
            break
