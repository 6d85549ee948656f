"""Reading archives and choosing answers, with no browser."""

import base64
import gzip
import io
import json
import zipfile
from urllib.parse import quote

import pyarrow as pa
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from rollout import ConfigError
from rollout.archives import index, limits, warc
from rollout.archives.dates import parse_date, with_lifetime
from rollout.archives.index import Archive, open_archive
from rollout.archives.matching import stable_body, stable_query
from rollout.archives.wacz import add_to_wacz
from rollout.backends.browser.network.archived import ArchivedSite
from rollout.backends.browser.network.redaction import redacted_log, redacted_url
from rollout.backends.browser.network.responders import Request
from tests.support import archives
from tests.support.archives import exchange

SITE = "https://site.example"
PAIR = [exchange(f"{SITE}/", "café"), exchange(f"{SITE}/", "posted", sent="a=1")]
FORMS = {
    "a.wacz": archives.wacz(PAIR),
    "deflated.WACZ": archives.wacz(PAIR, compression=zipfile.ZIP_DEFLATED),
    "a.warc": archives.warc(PAIR, gzip=False),
    "a.warc.gz": archives.warc(PAIR),
    "wget.warc.gz": archives.warc(PAIR, request_first=True),
    "a.har": archives.har(PAIR).encode(),
    "bom.har": archives.har(PAIR).encode("utf-8-sig"),
    "powershell.har": archives.har(PAIR).encode("utf-16"),
}


def asker(path, content):
    path.write_bytes(content)
    with limits.reading(path):
        site = ArchivedSite(Archive(path))

    def ask(address, sent=None, kind="XHR"):
        url = address if "://" in address else SITE + address
        method = "GET" if sent is None else "POST"
        response = site.respond(Request(method, url, sent, kind, {"Referer": SITE}))
        return None if response.status == 404 else base64.b64decode(response.body_base64).decode()

    ask.site = site
    return ask


@pytest.fixture
def site_of(tmp_path):
    return lambda *exchanges: asker(tmp_path / "a.warc", archives.warc(exchanges, gzip=False))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_answers_and_date(tmp_path, name):
    ask = asker(tmp_path / name, FORMS[name])
    assert [ask("/"), ask("/", "a=1"), ask("/other")] == ["café", "posted", None]
    assert ask.site.archive.date == parse_date(archives.DATE)
    assert ask.site.take_unrecorded() == [f"GET {SITE}/other"]


@pytest.mark.parametrize("encoding", ["gzip", "br", "zstd"])
def test_bodies_are_decoded_even_if_the_recorder_had_done_that(site_of, encoding):
    packed = pa.compress(b"text" * 50, {"br": "brotli"}.get(encoding, encoding), asbytes=True)
    chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed)
    ask = site_of(
        exchange(f"{SITE}/a", packed, Content_Encoding=encoding),
        exchange(f"{SITE}/b", chunked, Content_Encoding=encoding, Transfer_Encoding="chunked"),
        exchange(f"{SITE}/c", "text" * 50, Content_Encoding=encoding, Transfer_Encoding="chunked"),
    )
    assert [ask(path) for path in ("/a", "/b", "/c")] == ["text" * 50] * 3


def test_a_revisit_has_its_own_headers_and_the_body_of_its_digest(tmp_path):
    writer = WARCWriter(file := io.BytesIO(), gzip=False)
    head = StatusAndHeaders("200 OK", [], "HTTP/1.1")
    digest = {"WARC-Payload-Digest": "sha256:abc"}
    writer.write_record(
        writer.create_warc_record(
            f"{SITE}/a",
            "response",
            io.BytesIO(b"one"),
            3,
            warc_headers_dict=digest,
            http_headers=head,
        )
    )
    moved = StatusAndHeaders("302 Found", [("Location", "/a")], "HTTP/1.1")
    nothing = "sha1:3I42H3S6NNFQ2MSVX7XZKYAYSCX5QBYJ"
    for path, of, headers in (("b", "sha-256:abc", head), ("c", nothing, moved), ("d", "x", head)):
        writer.write_record(
            writer.create_revisit_record(f"{SITE}/{path}", of, SITE, archives.DATE, headers)
        )
    ask = asker(tmp_path / "a.warc", file.getvalue())
    assert [ask("/b"), ask("/c"), ask("/d")] == ["one", "", None]


def test_the_exact_answer_wins_and_then_the_closest_query(site_of):
    ask = site_of(
        exchange(f"{SITE}/api?id=1&_=1614834367001", "first"),
        exchange(f"{SITE}/api?id=2&_=1614834367002", "second"),
        exchange(f"{SITE}/api?id=2&_=1614834367003", "third"),
        exchange(f"{SITE}/tile?x=10&y=20&key=a", "near"),
        exchange(f"{SITE}/tile?x=10&y=21&key=a", "far"),
    )
    assert ask("/api?id=2&_=1614834367003") == "third"
    assert [ask("/api?_=7&id=2"), ask("/api?id=1&_=8")] == ["second", "first"]
    assert [ask("/tile?x=10&y=20&key=b"), ask("/tiles?x=10&y=20&key=a")] == ["near", None]


def test_the_agents_own_input_never_passes_for_the_recorded_one(site_of):
    ask = site_of(
        exchange(f"{SITE}/search?q=cats&ts=1614834367", "cats"),
        exchange(f"{SITE}/login", "welcome", sent="user=a&password=right&csrf_token=1"),
        exchange(f"{SITE}/book", "booked", sent='{"day": 1614816000, "sent": 1614834367001}'),
        exchange("https://search.other/query", '{"hits": 3}', sent="q=cats"),
        exchange("https://stats.other/collect?cid=1", "", status=204, sent="a"),
    )
    assert ask("https://search.other/query", "what the page asks as it loads") == '{"hits": 3}'
    ask.site.has_had_input = True
    assert ask("/search?q=cats&ts=1714834367&utm_source=x", kind="Document") == "cats"
    assert ask("/search?q=dogs", kind="Document") is ask("/search?q=dogs", kind="Frame") is None
    assert ask("/login", "user=a&password=right&csrf_token=2") == "welcome"
    assert ask("/login", "user=a&password=wrong&csrf_token=1") is None
    assert ask("/book", '{"sent": 1714834367555, "day": 1614816000}') == "booked"
    assert ask("/book", '{"day": 1614902400, "sent": 1614834367001}') is None
    assert ask("https://search.other/query", "q=dogs") is None
    assert ask("https://stats.other/collect?cid=2", "b") == ""


def test_a_page_shows_a_write_only_once_the_episode_has_made_it(site_of):
    ask = site_of(
        exchange(f"{SITE}/basket", "empty"),
        *(exchange(f"{SITE}/job", state) for state in ("waiting", "done")),
        exchange(f"{SITE}/add", sent="item=1"),
        exchange(f"{SITE}/basket", "one"),
        exchange(f"{SITE}/add", sent="item=1"),
        exchange(f"{SITE}/basket", "two"),
    )
    assert [ask("/add", "what the page sends as it loads"), ask("/basket")] == ["", "empty"]
    ask.site.has_had_input = True
    assert [ask("/basket"), ask("/add", "item=2"), ask("/basket")] == ["empty", None, "empty"]
    assert [ask("/job") for _ in range(3)] == ["waiting", "done", "done"]
    for wanted in ("one", "two"):
        assert [ask("/add", "item=1"), ask("/basket"), ask("/basket")] == ["", wanted, wanted]


@pytest.mark.parametrize(
    "field", ["t=12", "id=1234567891", "to=1555123456", "password=1234567891234"]
)
def test_a_number_that_the_agent_chose_is_not_taken_for_a_time(site_of, field):
    ask = site_of(exchange(f"{SITE}/a?{field}"), exchange(f"{SITE}/a", sent=field))
    ask.site.has_had_input, other = True, field[:-1] + "7"
    assert [ask(f"/a?{x}", kind="Document") for x in (field, other, "")] == ["", None, None]
    assert [ask("/a", x) for x in (field, other, "")] == ["", None, None]


def test_each_episode_of_a_recording_is_a_visit_of_its_own(tmp_path):
    for item in "AB":
        visit = [
            exchange(f"{SITE}/cart", "empty"),
            exchange(f"{SITE}/add", sent=item),
            exchange(f"{SITE}/cart", item),
        ]
        add_to_wacz(tmp_path / "a.wacz", json.loads(archives.har(visit))["log"]["entries"])
    for item in "AB":
        ask = asker(tmp_path / "b.wacz", (tmp_path / "a.wacz").read_bytes())
        assert [ask("/cart"), ask("/cart"), ask("/add", item)] == ["empty", "empty", ""]
        assert [ask("/cart") for _ in range(3)] == [item] * 3


def test_a_redirects_query_and_tokens_of_any_spelling_are_hidden(tmp_path):
    token = "12|Ab1cD2eF3gH4iJ5kL6"
    login = exchange(
        f"{SITE}/in", f'{{"token": "{token}"}} {quote(token)}', Location="/a/?password=hunter2"
    )
    har = json.loads(archives.har([login]))
    har["log"] |= {"version": "", "creator": ""}
    har["log"]["entries"][0]["request"]["headers"] = []
    (tmp_path / "a.har").write_text(json.dumps(har))
    response = redacted_log(tmp_path / "a.har")["entries"][0]["response"]
    assert b"Ab1c" not in base64.b64decode(response["content"]["text"])
    assert response["headers"][1]["value"] == redacted_url(f"{SITE}/a/?password=hunter2")
    many = redacted_url(f"{SITE}/?" + "&".join(f"pw={x}" for x in range(1000)))
    assert len(set(many.split("&")[1:])) == 4


def test_a_cookie_lasts_as_long_as_it_did():
    sent = parse_date(archives.DATE)
    assert with_lifetime(f"a=1; expires=Thu, 04 Mar {'9' * 30} 05:07:07 GMT", sent) == "a=1"
    assert (
        with_lifetime("a=1; expires=Thu, 04-Mar-2021 05:07:07 GMT; Path=/", sent)
        == "a=1; Max-Age=60; Path=/"
    )
    assert with_lifetime("a=; Expires=Thu, 04 Mar 2021 05:06:06 GMT", sent) == "a=; Max-Age=-1"


@seed(28)
@given(st.text(), st.integers(1_600_000_000_000, 1_900_000_000_000).filter(lambda x: x % 900_000))
def test_any_body_has_a_stable_form_and_a_time_is_no_part_of_it(text, now):
    assert isinstance(stable_body(text), str)
    assert stable_query(f"{SITE}/?a=1&sent={now}") == stable_query(f"{SITE}/?a=1")


@pytest.mark.parametrize("name", ["a.wacz", "a.warc", "a.warc.gz", "a.har"])
@seed(28)
@settings(max_examples=60)
@given(place=st.floats(0, 1, exclude_max=True), is_cut=st.booleans())
def test_damage_is_named_or_harmless(tmp_path_factory, name, place, is_cut):
    whole, path = FORMS[name], tmp_path_factory.getbasetemp() / f"damaged-{name}"
    at = int(place * len(whole))
    try:
        ask = asker(
            path, whole[:at] + (b"" if is_cut else bytes([whole[at] ^ 1]) + whole[at + 1 :])
        )
        found = ask("/")
    except ConfigError as error:
        assert str(path) in str(error)
    else:
        # Only a cut between two records leaves an archive, and only text has no checksum.
        assert found == "café" or not (is_cut or name.endswith(("z",)))


def test_a_file_that_is_cut_within_its_last_record_is_refused(tmp_path):
    for name in ("a.warc", "a.warc.gz"):
        for lost in (30, 150):
            with pytest.raises(ConfigError, match="damaged or cut short"):
                asker(tmp_path / name, FORMS[name][:-lost])


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.zip", b"x", ".wacz, .warc"),
        ("a.wacz", b"", "it is empty"),
        ("a.wacz", b"version https://git-lfs", "not a zip file"),
        ("a.warc", b"<html>\n", "no whole WARC record"),
        ("a.warc.gz", gzip.compress(FORMS["a.warc"]), "unpack it"),
        ("a.har", b'{"log": {"entries": []}}', "no answer"),
        ("a.har", b'{"log": {"entries": [{"request": 1}]}}', "response"),
    ],
)
def test_what_is_no_archive_is_named(tmp_path, name, content, said):
    with pytest.raises(ConfigError, match=f"{name}.*{said}"):
        (tmp_path / name).write_bytes(content)
        open_archive(tmp_path / name)


def test_the_limits(tmp_path, monkeypatch):
    with (tmp_path / "huge.warc").open("wb") as file:
        file.truncate(limits.MOST_BYTES + 2**29)
    with pytest.raises(ConfigError, match=r"huge.warc has 4.5 GB"):
        open_archive(tmp_path / "huge.warc")
    monkeypatch.setattr(warc, "MOST_BODY_BYTES", 5000)
    bomb = exchange(f"{SITE}/", gzip.compress(bytes(10**6)), Content_Encoding="gzip")
    assert asker(tmp_path / "a.warc", archives.warc([bomb], gzip=False))("/") is None
    monkeypatch.setattr(index, "MOST_ANSWERS", 1)
    with pytest.raises(ConfigError, match="more than 1 answers"):
        asker(tmp_path / "a.warc", FORMS["a.warc"])


def test_a_process_has_one_index_until_the_file_changes(tmp_path):
    path = archives.write(tmp_path / "a.wacz", PAIR)
    assert (first := open_archive(path)) is open_archive(path)
    assert open_archive(archives.write(path, PAIR[:1])) is not first


def test_a_page_that_its_recorder_lost_is_not_served_blank(tmp_path):
    def entry(**content):
        request = {"method": "GET", "url": "https://site.example/"}
        return {"request": request, "response": {"status": 200, "content": content}}

    path = tmp_path / "a.har"
    entries = [entry(size=-1), entry(size=900), entry(size=5, text="whole")]
    path.write_text(json.dumps({"log": {"entries": entries}}))
    assert len(open_archive(path).alike("GET", "https://site.example/")) == 1
