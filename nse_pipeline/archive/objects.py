"""Where the archive's objects live: a folder, or an S3 bucket."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from nse_pipeline.errors import StorageError, UsageError


class Objects(Protocol):
    location: str

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, data: bytes) -> None:
        """Writes the object whole or not at all."""

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each object in a folder, by name."""


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def get(self, key: str) -> bytes | None:
        with _reaching(self.location, OSError):
            try:
                return (self.root / key).read_bytes()
            except FileNotFoundError:
                return None

    def put(self, key: str, data: bytes) -> None:
        path = self.root / key
        draft = path.with_name(f".{uuid4().hex}")
        with _reaching(self.location, OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())  # the database must never outlive its proof
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def sizes(self, folder: str) -> dict[str, int]:
        with _reaching(self.location, OSError):
            if not (self.root / folder).is_dir():
                return {}
            with os.scandir(self.root / folder) as entries:
                return {e.name: e.stat().st_size for e in entries if not e.name.startswith(".")}


class Bucket:
    def __init__(self, url: str) -> None:
        try:
            from obstore.exceptions import BaseError
            from obstore.store import S3Store
        except ImportError as error:
            raise UsageError(
                "INVALID_SETTING", 'An S3 archive needs the team extra: pip install ".[team]"'
            ) from error
        self.location = url
        self._errors = (BaseError, OSError, ValueError)
        names = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
        endpoint = next(filter(None, map(os.environ.get, names)), "")
        with _reaching(url, *self._errors):
            self._store = S3Store.from_url(
                url, client_options={"allow_http": endpoint.startswith("http://")}
            )

    def get(self, key: str) -> bytes | None:
        with _reaching(self.location, *self._errors):
            try:
                return bytes(self._store.get(key).bytes())
            except FileNotFoundError:
                return None

    def put(self, key: str, data: bytes) -> None:
        with _reaching(self.location, *self._errors):
            self._store.put(key, data, use_multipart=False)

    def sizes(self, folder: str) -> dict[str, int]:
        with _reaching(self.location, *self._errors):
            found = self._store.list(folder).collect()
        return {item["path"].rpartition("/")[2]: item["size"] for item in found}


@contextmanager
def _reaching(location: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        # S3's own reply can echo the request's credentials, so it is cut, and not chained.
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].partition("<")[0]
        raise StorageError(
            message=f"The archive at {location} cannot be used: {cause[:300]}. Nothing stored was "
            "changed. Check its free space and permissions, then run this again."
        ) from None
