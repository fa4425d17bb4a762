"""S3, with the credentials and the endpoint of the usual AWS settings. Morelli itself never reads them."""

import os
from functools import cache
from typing import Any

import fsspec

from morelli.errors import MorelliError

ATTEMPTS = 20  # with botocore's waits between them, these ride out a minute or two without a server


def client(attempts: int = ATTEMPTS) -> Any:
    retries = {"mode": "standard"} | ({} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": attempts})
    # Other processes write to the same bucket, so a remembered listing would be wrong.
    return fsspec.filesystem("s3", use_listings_cache=False, config_kwargs={"retries": retries})


@cache
def check_reachable(uri: str) -> None:
    """A wrong endpoint, bucket or key is an error at once. Only a server that has answered is waited for."""
    from botocore.exceptions import BotoCoreError

    bucket, _, prefix = uri.removeprefix("s3://").partition("/")
    try:
        client(attempts=2).call_s3("list_objects_v2", Bucket=bucket, Prefix=f"{prefix}/".lstrip("/"), MaxKeys=1)
    except (BotoCoreError, OSError, ValueError) as error:
        raise MorelliError(
            f"Cannot use {uri}: {str(error).rstrip('.')}. Check the bucket, AWS_ENDPOINT_URL and your AWS credentials."
        ) from error


def swap(uri: str, old: bytes | None, new: bytes) -> bool:
    """A conditional write. See `Store.swap`."""
    condition = {"mode": "create"}
    if old is not None:
        condition = {"IfMatch": client().info(uri)["ETag"]}
        if client().cat_file(uri) != old:  # read after the tag, so the tag is of this content or of an older one
            return False
    try:
        client().pipe_file(uri, new, **condition)
    except OSError:  # servers differ in how they say that the condition failed
        if (found := client().cat_file(uri) if client().exists(uri) else None) == old:
            raise
        return bool(found == new)  # a repeated request fails on the write of its own first attempt
    return True
