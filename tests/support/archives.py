"""Small archives, written as other recorders write them."""

import base64
import io
import json
import zipfile

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

DATE = "2021-03-04T05:06:07Z"


def exchange(url, body="", *, status=200, kind="text/html", sent=None, **headers):
    """`sent` is the body of a POST."""
    named = [(name.replace("_", "-"), value) for name, value in headers.items()]
    content = body.encode() if isinstance(body, str) else body
    return url, sent, status, [("Content-Type", kind), *named], content


def warc(exchanges, gzip=True, request_first=False):
    writer = WARCWriter(file := io.BytesIO(), gzip=gzip)
    for url, sent, status, headers, body in exchanges:
        head = StatusAndHeaders(f"{status} Fine", headers, "HTTP/1.1")
        line = f"{'GET' if sent is None else 'POST'} / HTTP/1.1"
        parts = {
            "response": (body, head),
            "request": ((sent or "").encode(), StatusAndHeaders(line, [], is_http_request=True)),
        }
        fields = {"WARC-Date": DATE}
        for kind in sorted(parts, reverse=not request_first):
            content, head = parts[kind]
            record = writer.create_warc_record(
                url,
                kind,
                io.BytesIO(content),
                len(content),
                warc_headers_dict=fields,
                http_headers=head,
            )
            fields = fields | {"WARC-Concurrent-To": record.rec_headers["WARC-Record-ID"]}
            writer.write_record(record)
    return file.getvalue()


def wacz(exchanges, state=None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as package:
        for index, each in enumerate(exchanges):
            package.writestr(f"archive/{index}.warc.gz", warc([each]))
        package.writestr("datapackage.json", json.dumps({"browserState": state or {}}))
    return file.getvalue()


def har(exchanges):
    entries = [
        {
            "startedDateTime": DATE,
            "request": {
                "method": "GET" if sent is None else "POST",
                "url": url,
                "postData": {"text": sent},
            },
            "response": {
                "status": status,
                "headers": [{"name": name, "value": value} for name, value in headers],
                "content": {"encoding": "base64", "text": base64.b64encode(body).decode()},
            },
        }
        for url, sent, status, headers, body in exchanges
    ]
    return json.dumps({"log": {"entries": entries}})


def write(path, exchanges, state=None):
    path.write_bytes(wacz(exchanges, state))
    return path
