"""A real S3 server, SeaweedFS, with one bucket."""

import contextlib
import subprocess

from pyarrow import fs

from tests.support import ROOT, eventually, free_port, need

WEED = ROOT / ".tools/seaweedfs/bin/weed"


@contextlib.contextmanager
def s3_server(folder, set_variable, host="127.0.0.1"):
    """Gives its file system, and the address of a run in it."""
    need(WEED.exists(), "there is no seaweedfs: run scripts/fetch_seaweedfs.sh")
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    flags = [f"-{x}.port={port}" for x, port in ports.items()]
    flags += [f"-{x}.port.grpc={free_port()}" for x in ports]
    (folder / "weed").mkdir()
    for name, value in (("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "made-up")):
        set_variable(name, value)
    set_variable("AWS_EC2_METADATA_DISABLED", "true")
    command = [WEED, "server", "-s3", f"-ip={host}", f"-ip.bind={host}", "-dir=.", *flags]
    command += [
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
        "-master.raftHashicorp",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
    ]
    query = f"?endpoint_override={host}:{ports['s3']}&scheme=http&region=us-east-1"
    with subprocess.Popen(command, cwd=folder / "weed", stderr=subprocess.DEVNULL) as server:
        store = fs.FileSystem.from_uri(f"s3://runs{query}&allow_bucket_creation=true")[0]

        def make_bucket():
            with contextlib.suppress(OSError):
                store.create_dir("runs")
                store.open_output_stream("runs/ready").close()
                return True

        try:
            assert eventually(make_bucket, 90)
            yield store, f"s3://runs/first{query}"
        finally:
            server.kill()
