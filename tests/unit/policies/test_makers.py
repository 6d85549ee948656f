"""Each open format means by a reply what its maker's parser means. `benchmarks/makers.py` ran those."""

import json

import pytest

from rollout import Conversation
from rollout.models.replies import without_reasoning
from tests.support import ROOT
from tests.support.effects import SCREEN, effects_of
from tests.support.formats import seen
from tests.support.replies import REPLIES

TABLE = json.loads((ROOT / "tests/data/makers_replies.json").read_text())


@pytest.mark.parametrize(("name", "parser"), REPLIES)
def test_a_format_agrees_with_its_makers_parser(name, parser):
    rows = [row for row in TABLE if (row["format"], row["parser"]) == (name, parser)]
    assert [row["reply"] for row in rows] == REPLIES[name, parser]
    talk = Conversation(name)
    talk.messages(seen(size=SCREEN))
    for row in rows:
        # They round down, and some divide by 999 where their model's card has 1000.
        wanted = [pytest.approx(effect, abs=1.5) for effect in row["effects"]]
        assert effects_of(talk._read(without_reasoning(row["reply"]), False)) == wanted, row
