"""Downloads that are parallel, patient and bounded."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import UTC
from email.utils import parsedate_to_datetime
from itertools import islice
from threading import Event

import httpx
import socksio

from fvtf.console import progress
from fvtf.errors import DataError
from fvtf.io import pictures
from fvtf.io.routes import Routes

WORKERS = 16
ATTEMPTS = 4  # for a failing link; a server that asks for patience gets up to PATIENCE instead
BACKOFF = 0.5  # seconds before the second attempt, doubling
SILENCE = 15.0  # seconds without a byte
DEADLINE = 120.0  # seconds for one body
PATIENCE = 300.0  # seconds that one link waits in all when rate-limited
GIVE_UP = 32  # links in a row that could not connect, after which their host counts as down


class DeadLink(DataError):
    """The message never holds the URL, which may carry a key."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(f"dead link ({cause})")
        self.status = status


class Fetcher:
    """One pool of connections, shared by threads."""

    def __init__(self) -> None:
        self._client = httpx.Client(
            transport=Routes(), follow_redirects=True, timeout=SILENCE, headers={"User-Agent": "fvtf"}
        )
        self._closed = Event()
        self._quiet_until: dict[str, float] = {}
        self._unreached: dict[str, int] = {}

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def get(self, url: str, headers: dict[str, str] | None = None, secret: dict[str, str] | None = None) -> bytes:
        """`secret` is a part of the query that no log and no other host may see."""
        try:
            request = self._client.build_request("GET", url, headers=headers)
            request.extensions["secret"] = request.url.netloc, secret
            return self._retry(request, request.url.netloc.decode())
        except httpx.InvalidURL, UnicodeError, OverflowError:
            raise DeadLink("not a valid URL") from None

    def _retry(self, request: httpx.Request, host: str) -> bytes:
        if self._unreached.get(host, 0) >= GIVE_UP:
            raise DeadLink("its host cannot be reached")
        failures, pause, end = 0, 0.0, time.monotonic() + PATIENCE
        while True:
            start = max(time.monotonic() + pause, self._quiet_until.get(host, 0))
            if start > end:
                raise DeadLink("rate-limited for too long")
            if self._closed.wait(start - time.monotonic()):
                raise DeadLink("interrupted")
            unreached = False
            try:
                response, body = self._send(request)
            except (httpx.TransportError, httpx.DecodingError, socksio.SOCKSError) as error:
                unreached = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                problem = DeadLink(type(error).__name__)
            except httpx.TooManyRedirects:
                raise DeadLink("too many redirects") from None
            else:
                self._unreached[host] = 0
                status = response.status_code
                if response.is_success:
                    return body
                problem = DeadLink(f"HTTP {status}", status)
                if status < 500 and status not in (408, 429):
                    raise problem
                asked = _retry_after(response.headers.get("Retry-After", ""))
                if asked is not None or status == 429:
                    pause = 2 * pause or BACKOFF
                    self._quiet_until[host] = max(self._quiet_until.get(host, 0), time.monotonic() + (asked or 0))
                    continue
            pause, failures = BACKOFF * 2**failures, failures + 1
            if failures == ATTEMPTS:
                self._unreached[host] = self._unreached.get(host, 0) + unreached
                raise problem

    def _send(self, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        end, body = time.monotonic() + DEADLINE, bytearray()
        response = self._client.send(request, stream=True)
        try:
            declared = response.headers.get("Content-Length", "")
            if declared.isdecimal() and int(declared) > pictures.MAX_BYTES:
                raise DataError(pictures.TOO_LARGE)
            for part in response.iter_bytes():
                body += part
                if len(body) > pictures.MAX_BYTES:
                    raise DataError(pictures.TOO_LARGE)
                if time.monotonic() > end:
                    raise DeadLink(f"slower than the limit of {DEADLINE:g} seconds")
        finally:
            response.close()
        return response, bytes(body)


def _retry_after(header: str) -> float | None:
    """Seconds to wait, from either form of the header. One of neither form asks for nothing."""
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    try:
        date = parsedate_to_datetime(header)
    except ValueError, OverflowError:
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()


def fetch_picture(fetcher: Fetcher, url: str) -> bytes:
    """Only a picture that decodes is returned, so that an error page is never kept in its place."""
    content = fetcher.get(url)
    pictures.decode(content)
    return content


def each[Job, Result](
    work: Callable[[Fetcher, Job], Result], jobs: Sequence[Job], title: str
) -> Iterator[tuple[Job, Result | DataError]]:
    """Run jobs in threads and yield them as they end, a failed one with its error."""
    fetcher, pool, queue = Fetcher(), ThreadPoolExecutor(WORKERS), iter(jobs)
    running: dict[Future[Result], Job] = {}
    try:
        with progress(title, len(jobs)) as advance:
            while True:
                running |= {pool.submit(work, fetcher, job): job for job in islice(queue, WORKERS - len(running))}
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    error = future.exception()
                    yield running.pop(future), error if isinstance(error, DataError) else future.result()
                    advance(1)
    finally:
        fetcher.close()
        pool.shutdown(wait=False)
