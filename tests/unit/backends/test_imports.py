"""Import-linter leaves out the imports under TYPE_CHECKING, and these tests do not."""

import re

from tests.support import ROOT

BACKENDS = ROOT / "rollout/backends"
#: Each part of the browser imports only those after it.
ORDER = """backend acting window outage timing isolation settings observing network chromium
    emulation workers addresses""".split()


def test_the_browsers_parts_import_one_way():
    imports = {
        (path.relative_to(BACKENDS).parts[1].removesuffix(".py"), imported)
        for path in BACKENDS.glob("browser/**/*.py")
        for imported in re.findall(
            r"from rollout.backends.browser(?:\.| import )(\w+)", path.read_text()
        )
    }
    assert ("isolation", "chromium") in imports
    assert [x for x in imports if ORDER.index(x[0]) > ORDER.index(x[1])] == []


def test_no_back_end_imports_the_registry():
    importing = re.compile(r"rollout\.backends(\.| import .*)registry")
    assert [x for x in BACKENDS.rglob("*.py") if importing.search(x.read_text())] == []
