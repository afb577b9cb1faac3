"""Copies of what lies on a web server or in S3."""

import logging
import os
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from fvtf.errors import DataError, without_secrets

TIMEOUT = 60  # seconds without an answer


def download(url: str, name: str, folder: Path) -> Path:
    """The copy keeps the file's name, which tells its format."""
    import httpx

    thread = threading.get_ident()

    def of_others(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logging.getLogger("httpx").addFilter(of_others)  # it would log the URL, with its signature
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=TIMEOUT) as response:
            if not response.is_success:
                raise DataError(f"{name} answers {response.status_code} {response.reason_phrase}. Check the address.")
            offered = re.search(r'filename="?([^";]+)', response.headers.get("content-disposition", ""))
            given = PurePosixPath(offered[1] if offered else unquote(urlsplit(url).path)).name
            copy = folder / (re.sub(r"[^\w.-]", "_", given)[-100:].lstrip(".") or "table")
            with copy.open("wb") as file:
                file.writelines(response.iter_bytes())
    except httpx.InvalidURL, ValueError:  # these quote the piece that they cannot parse
        raise DataError(f"{name} is not a valid URL. Percent-encode any / ? # or @ in a password.") from None
    except (httpx.HTTPError, OSError) as error:
        raise DataError(f"{name} cannot be fetched ({without_secrets(str(error))}).") from None
    finally:
        logging.getLogger("httpx").removeFilter(of_others)
    return copy


def copy_from_s3(location: str, name: str, folder: Path) -> Path:
    """An object, or all that lie under a prefix or match a pattern. Credentials come from where AWS keeps them."""
    from pyarrow import fs

    location = location.rstrip("/")
    bucket = location.partition("/")[0]
    if not re.fullmatch(r"[\w.-]+", bucket):
        raise DataError(f"{name} names no bucket. Keys belong in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    try:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        store = fs.S3FileSystem(endpoint_override=endpoint, region=region if endpoint else fs.resolve_s3_region(bucket))
        keys, delta_logs = _listed(store, location)
        if not keys:
            raise DataError(f"There is nothing at {name}. Check the bucket and the key.")
        for log in delta_logs:  # so that some files of a Delta table are not taken for a plain log
            _inside(folder, log).mkdir(parents=True, exist_ok=True)
        for key in keys:
            copy = _inside(folder, key)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with store.open_input_stream(key, compression=None) as content, copy.open("wb") as file:
                shutil.copyfileobj(content, file, 2**24)
    except (OSError, ValueError) as error:
        cause = without_secrets(str(error))
        raise DataError(f"{name} cannot be fetched ({cause}). Check the credentials and AWS_ENDPOINT_URL.") from None
    return _inside(folder, location)


def _listed(store: Any, location: str) -> tuple[list[str], set[str]]:
    """The keys to copy, and the logs of the Delta tables around them."""
    from pyarrow import fs

    root = location.partition("*")[0].rpartition("/")[0] if "*" in location else location
    if store.get_file_info(root).is_file:
        return [root], set()
    keys = [each.path for each in store.get_file_info(fs.FileSelector(root, True, recursive=True)) if each.is_file]
    logs = {key.partition("/_delta_log/")[0] + "/_delta_log" for key in keys if "/_delta_log/" in key}
    for above in PurePosixPath(root).parents[:-1]:
        with suppress(OSError):  # one may be allowed to list no more than the prefix
            if store.get_file_info(log := f"{above}/_delta_log").type == fs.FileType.Directory:
                logs.add(log)
    if "*" in location:
        keys = [key for key in keys if PurePosixPath(key).full_match(location)]
    return keys, logs


def _inside(folder: Path, key: str) -> Path:
    return folder.joinpath(*(part for part in re.split(r"[/\\]", key) if part != ".."))
