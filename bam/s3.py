"""Amazon S3 and its likes. Credentials, region and endpoint come from boto3's usual places."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
from botocore import exceptions
from botocore.config import Config

from bam.errors import InputError

_ATTEMPTS = 8
_BROKEN_STREAM = (
    exceptions.IncompleteReadError,
    exceptions.ReadTimeoutError,
    exceptions.ResponseStreamingError,
)


class S3:
    def __init__(self) -> None:
        retries = {"mode": "standard", "total_max_attempts": _ATTEMPTS}
        config = Config(retries=retries, max_pool_connections=32)
        with aws_errors("s3://"):
            self._client = boto3.Session().client("s3", config=config)

    def size(self, url: str) -> int:
        with aws_errors(url):
            return self._client.head_object(**address(url))["ContentLength"]

    def read(self, url: str, start: int, length: int, attempts: int = _ATTEMPTS) -> bytes:
        with aws_errors(url):
            span = f"bytes={start}-{start + length - 1}"
            body = self._client.get_object(**address(url), Range=span)["Body"]
            try:
                return body.read()
            except _BROKEN_STREAM:  # boto3 retries a request, but not the reading of its answer.
                if attempts == 1:
                    raise
        return self.read(url, start, length, attempts - 1)

    def upload(self, path: Path, url: str) -> None:
        with aws_errors(url), path.open("rb") as file:
            self._client.upload_fileobj(file, **address(url))

    def remove(self, url: str) -> None:
        with aws_errors(url):
            self._client.delete_object(**address(url))

    def files(self, folder: str) -> dict[str, int]:
        bucket, prefix = address(folder).values()
        pages = self._client.get_paginator("list_objects_v2")
        with aws_errors(folder):
            return {
                item["Key"].removeprefix(prefix): item["Size"]
                for page in pages.paginate(Bucket=bucket, Prefix=prefix, Delimiter="/")
                for item in page.get("Contents", ())
            }


def address(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


@contextmanager
def aws_errors(place: str) -> Iterator[None]:
    """Sort boto3's errors into the user's and the service's."""
    try:
        yield
    except exceptions.ClientError as error:
        # Credentials that run out are no fault of the file, which must not be skipped for them.
        expired = "Expired" in error.response.get("Error", {}).get("Code", "")
        if expired or error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500:
            raise ConnectionError(f"{place}: {error}") from error
        remedy = "Check the address, and that your AWS credentials allow this"
        raise InputError(str(error).rstrip("."), remedy, place) from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, *_BROKEN_STREAM) as error:
        raise ConnectionError(f"{place}: {error}") from error
    except exceptions.BotoCoreError as error:
        remedy = "Check the address, and your settings with `aws configure`"
        raise InputError(str(error).rstrip("."), remedy, place) from error
