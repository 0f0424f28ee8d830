"""Prints, for each home folder that is named, what boto3 does about `s3://BUCKET/k`."""

import getpass
import os
import re
import sys
from pathlib import Path

# botocore binds this on import, and would ask the terminal for an MFA code.
getpass.getpass = lambda _: "123456"

import boto3
import botocore.credentials
import botocore.loaders
import botocore.session
import botocore.tokens
from botocore.exceptions import BotoCoreError

LOADER = botocore.loaders.create_loader()


class Signed(Exception):
    """Stops a request that is ready to be sent."""


def stop(request, **_):
    key, region = re.search(
        r"Credential=(.*?)/\d+/(.*?)/", request.headers["Authorization"].decode()
    ).groups()
    token = request.headers.get("X-Amz-Security-Token", b"").decode()
    raise Signed(f"{request.url} {region} {key} {token}".strip())


def outcome(home):
    os.environ.clear()
    os.environ.update(
        line.split("=", 1) for line in (home / "environment").read_text().splitlines()
    )
    # botocore works this out once, on import.
    for provider in (
        botocore.credentials.SSOProvider,
        botocore.tokens.SSOTokenProvider,
    ):
        provider._SSO_TOKEN_CACHE_DIR = str(home / ".aws/sso/cache")
    try:
        session = botocore.session.Session()
        session.register_component("data_loader", LOADER)
        s3 = boto3.Session(botocore_session=session).client("s3")
        s3.meta.events.register("before-send", stop)
        s3.head_object(Bucket=os.environ["BUCKET"], Key="k")
    except Signed as signed:
        return str(signed)
    except (BotoCoreError, AttributeError, ValueError) as error:
        return f"failed: {type(error).__name__}"
    return "failed: nothing was signed"


for folder in sys.argv[1:]:
    print(outcome(Path(folder)))
