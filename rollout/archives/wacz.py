"""Adds recorded traffic to a WACZ file, which holds a WARC file for each episode."""

import hashlib
import json
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from rollout.archives.har import Json, write_records
from rollout.archives.limits import reading
from rollout.core.errors import ConfigError

_SOFTWARE = "gui-rollout"
_PACKAGE, _INDEX, _PAGES = "datapackage.json", "indexes/index.cdx", "pages/pages.jsonl"
_PAGES_HEADER = {"format": "json-pages-1.0", "id": "pages", "title": "All pages"}


def check_target(path: Path) -> None:
    """Refuses a file that `add_to_wacz` would spoil."""
    if path.exists():
        with reading(path), zipfile.ZipFile(path) as old:
            if json.loads(old.read(_PACKAGE)).get("software") != _SOFTWARE:
                raise ConfigError(f"{path} was recorded by another program. Choose a new name.")


def add_to_wacz(path: Path, entries: Iterable[Json]) -> None:
    """Adds the entries of a HAR file. One process at a time replaces the file, in one step."""
    with FileLock(path.with_name(f".{path.name}.lock")):
        check_target(path)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".recording-") as scratch:
            if _write(Path(scratch), path, entries):
                Path(scratch, "new").replace(path)


def _write(scratch: Path, path: Path, entries: Iterable[Json]) -> bool:
    """Writes `new` in the scratch folder. Returns False if there is nothing to add."""
    lines: list[Json] = []
    warcs: list[Json] = []
    (scratch / "new").touch(0o600)
    with zipfile.ZipFile(scratch / "new", "w") as new, tempfile.TemporaryFile(dir=scratch) as file:
        if path.exists():
            with reading(path), zipfile.ZipFile(path) as old:
                lines = [json.loads(x.split(b" ", 2)[2]) for x in old.read(_INDEX).splitlines()]
                resources = json.loads(old.read(_PACKAGE))["resources"]
                warcs = [each for each in resources if each["path"].startswith("archive/")]
                for each in warcs:
                    with new.open(each["path"], "w", force_zip64=True) as copy:
                        shutil.copyfileobj(old.open(each["path"]), copy)
        name = f"{len(warcs):06d}.warc.gz"
        known = {each["digest"]: each for each in lines if each["mime"] != "warc/revisit"}
        added = [each | {"filename": name} for each in write_records(entries, file, True, known)]
        file.seek(0)
        members = {f"archive/{name}": file.read(), **_listings(lines + added)}
        package = {
            "profile": "data-package",
            "wacz_version": "1.1.1",
            "software": _SOFTWARE,
            "created": datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z"),
            "resources": [*warcs, *(_resource(*each) for each in members.items())],
        }
        for member, content in (members | {_PACKAGE: json.dumps(package).encode()}).items():
            new.writestr(member, content)
    return bool(added)


def _listings(lines: list[Json]) -> dict[str, bytes]:
    """Returns the index and the list of pages, which other programs replay by."""
    index = sorted(
        f"{_sort_key(each['url'])} {re.sub(r'[^0-9]', '', each['date'])[:14]} {json.dumps(each)}\n"
        for each in lines
    )
    pages = [each for each in lines if each["mime"] == "text/html" and each["status"] == 200]
    listed = [_PAGES_HEADER, *({"url": each["url"], "ts": each["date"]} for each in pages)]
    return {
        _INDEX: "".join(index).encode(),
        _PAGES: "".join(f"{json.dumps(each)}\n" for each in listed).encode(),
    }


def _sort_key(url: str) -> str:
    """Returns the address in SURT form, as in `com,example)/a?b=1`."""
    parts = urlsplit(url.lower().replace(" ", "%20"))
    host = ",".join(reversed((parts.hostname or "").removeprefix("www.").split(".")))
    port = f":{parts.port}" if parts.port else ""
    query = "?" + "&".join(sorted(parts.query.split("&"))) if parts.query else ""
    return f"{host}{port}){parts.path or '/'}{query}"


def _resource(path: str, content: bytes) -> Json:
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {"name": Path(path).name, "path": path, "hash": digest, "bytes": len(content)}
