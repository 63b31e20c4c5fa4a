"""HDFS through the name node's WebHDFS interface, which needs no JVM on this side."""

import getpass
import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from bam.errors import InputError
from bam.storage import join, partial_name

ADDRESS_VARIABLE = "BAM_WEBHDFS"
"""Where WebHDFS listens, if not at `http://HOST:9870` for the host in the URL."""


class WebHdfs:
    def __init__(self) -> None:
        retries = urllib3.Retry(7, backoff_factor=0.5, status_forcelist=range(500, 600))
        self._http = urllib3.PoolManager(retries=retries, timeout=120, maxsize=16)

    def size(self, url: str) -> int:
        return self._call("GET", url, "GETFILESTATUS")["FileStatus"]["length"]

    def read(self, url: str, start: int, length: int) -> bytes:
        return self._send("GET", url, _endpoint(url, "OPEN", offset=start, length=length))

    def upload(self, path: Path, url: str) -> None:
        partial = join(url.rpartition("/")[0], partial_name(url))
        node = self._call("PUT", partial, "CREATE", noredirect="true", overwrite="true")
        self._send("PUT", url, node["Location"], path.read_bytes())
        self._call("PUT", partial, "RENAME", destination=_split(url)[1], renameoptions="OVERWRITE")

    def remove(self, url: str) -> None:
        self._call("DELETE", url, "DELETE")

    def files(self, folder: str) -> dict[str, int]:
        try:
            statuses = self._call("GET", folder, "LISTSTATUS")["FileStatuses"]["FileStatus"]
        except _MissingError:
            return {}
        return {s["pathSuffix"]: s["length"] for s in statuses if s["type"] == "FILE"}

    def _call(self, method: str, url: str, operation: str, **arguments: object) -> Any:
        return json.loads(self._send(method, url, _endpoint(url, operation, **arguments)) or "{}")

    def _send(self, method: str, url: str, endpoint: str, body: bytes | None = None) -> bytes:
        try:
            response = self._http.request(method, endpoint, body=body)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(f"{url}: {error}. Check {ADDRESS_VARIABLE}") from error
        if response.status == 404:
            raise _MissingError("There is no such file on HDFS", "Check the path", url)
        if response.status >= 400:
            said = " ".join(response.data.decode(errors="replace").split())[:300]
            remedy = "Check the path's permissions, and HADOOP_USER_NAME"
            raise InputError(f"HDFS answers {response.status}: {said}", remedy, url)
        return response.data


class _MissingError(InputError):
    pass


def _split(url: str) -> tuple[str, str]:
    """The host and the path."""
    authority, _, path = url.removeprefix("hdfs://").partition("/")
    return authority.partition(":")[0], "/" + path


def _endpoint(url: str, operation: str, **arguments: object) -> str:
    host, path = _split(url)
    server = os.environ.get(ADDRESS_VARIABLE) or (host and f"http://{host}:9870")
    if not server:
        remedy = f"Write hdfs://NAMENODE/path, or set {ADDRESS_VARIABLE} to http://NAMENODE:9870"
        raise InputError("The URL names no host", remedy, url)
    user = os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
    query = urlencode({"op": operation, "user.name": user, **arguments})
    return join(server, f"webhdfs/v1{quote(path)}?{query}")
