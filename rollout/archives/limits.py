"""What counts as an archive, and how large one may be."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from rollout.core.errors import ConfigError, describe
from rollout.core.secrets import without_secrets

SUFFIXES = (".wacz", ".warc", ".warc.gz", ".har")
MOST_BYTES = 4 * 2**30
MOST_ANSWERS = 500_000
#: A larger answer counts as missing, since DevTools takes each in one message.
MOST_BODY_BYTES = 50 * 2**20


class DamageError(ValueError):
    """It says what is wrong with an archive, without naming the file."""


def check_name(address: str) -> None:
    name = address.partition("?")[0] if "://" in address else address
    if not name.lower().endswith(SUFFIXES):
        raise ConfigError(
            f"{without_secrets(name)}: an archive is a .wacz, .warc, .warc.gz or .har file."
        )


def check_size(size: int, name: object) -> None:
    if size > MOST_BYTES:
        raise ConfigError(
            f"{name} has {size / 2**30:.1f} GB, and the limit is {MOST_BYTES // 2**30} GB. "
            "Split it into an archive for each site."
        )


def check_file(path: Path) -> None:
    """Finds what can be found without reading the archive through."""
    check_name(str(path))
    with reading(path):
        check_size(size := path.stat().st_size, path)
        if not size:
            raise DamageError("it is empty")
        if path.suffix.lower() == ".wacz":
            zipfile.ZipFile(path).close()
        elif path.suffix.lower() == ".har" and zipfile.is_zipfile(path):
            raise ConfigError(f"{path} is a zip file. If it is a WACZ, end its name in .wacz.")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a damaged archive raises into an error that names it."""
    damage = (ValueError, LookupError, TypeError, AttributeError, EOFError, RuntimeError)
    try:
        yield
    except ConfigError:
        raise
    except FileNotFoundError:
        raise ConfigError(f"{path}: there is no such archive.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror or error}.") from None
    except (*damage, zipfile.BadZipFile, zlib.error) as error:
        cause = str(error) if isinstance(error, DamageError) else describe(error)
        raise ConfigError(
            f"{path} is damaged or cut short: {cause:.200}. Copy it or record it again."
        ) from None
