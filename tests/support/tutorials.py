import re

from tests.support import ROOT


def steps_of(name):
    """A tutorial's files by name, and those of its commands that need nothing more."""
    page = (ROOT / f"docs/tutorials/{name}.md").read_text()
    files = dict(re.findall(r'^```python title="(.+?)"\n(.*?)^```', page, re.M | re.S))
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)).splitlines()
    return files, [line for line in lines if "# needs" not in line]


def example_in(page, word):
    """The one `py` block of a page that has the word. Such a block needs names from its reader."""
    text = (ROOT / f"docs/{page}.md").read_text()
    (code,) = (x for x in re.findall(r"^```py\n(.*?)^```", text, re.M | re.S) if word in x)
    return code
