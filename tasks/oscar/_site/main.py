"""The shop's server. Importing it does all that the copies have in common."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

_BUILDING_CODE = ("build.py", "invent.py", "settings.py")
_PAGES = "catalogue/ catalogue/any_2/ search/?q=a basket/ accounts/profile/ dashboard/".split()


def serve(port: int, state: Path) -> None:
    from tasks.oscar._site.web import listen

    _fill(state)
    listen(port, _HANDLER).serve_forever()


def _fill(state: Path) -> None:
    from tasks.oscar._site.visitor import use_database

    use_database(Path(shutil.copyfile(_DATABASE, state / "shop.sqlite3")))
    (state / "user").write_text("1")


def _first_database() -> Path:
    code = b"".join(Path(__file__).with_name(name).read_bytes() for name in _BUILDING_CODE)
    key = hashlib.sha256(code + version("django").encode()).hexdigest()[:16]
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gui-rollout"
    cache = Path(os.environ.get("ROLLOUT_CACHE") or base).absolute()
    path = cache / f"oscar-{version('django-oscar')}-{key}.sqlite3"
    if not path.exists():
        with FileLock(cache / "oscar.lock"):
            if not path.exists():  # else another process built it meanwhile
                from tasks.oscar._site.build import build

                build(unfinished := path.with_suffix(".unfinished"))
                unfinished.rename(path)
    return path


def _warm_up() -> object:
    """Compiles the templates and loads the views once, where each copy would do it again."""
    import oscar
    from django.core.handlers.wsgi import WSGIHandler
    from django.db import connections
    from django.template.loader import get_template
    from django.test import RequestFactory

    handler, templates = WSGIHandler(), Path(oscar.__file__).with_name("templates")
    for path in templates.glob("oscar/**/*.html"):
        get_template(str(path.relative_to(templates)))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _fill(Path(folder))
        for page in _PAGES:
            handler.get_response(RequestFactory(SERVER_NAME="127.0.0.1").get(f"/{page}"))
        connections.close_all()
    return handler


if missing := [name for name in ("django", "oscar") if not find_spec(name)]:
    raise SystemExit(f"The shop needs {missing[0]}. Run pip install '.[shop]' in the checkout.")

from tasks.oscar._site.settings import configure  # noqa: E402

configure()
_DATABASE = _first_database()
_HANDLER = _warm_up()
