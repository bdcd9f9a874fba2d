"""A real S3-compatible server on loopback."""

import json
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from indexer_service.storage.bucket import Bucket, BucketSettings
from sheaf.errors import Unavailable
from tests.support.command import eventually, free_port
from tests.support.needs import need

WEED = Path(__file__).parents[2] / ".cache/seaweedfs/bin/weed"
KEYS = {"AWS_ACCESS_KEY_ID": "keeper", "AWS_SECRET_ACCESS_KEY": "the-keepers-secret"}


@contextmanager
def seaweedfs(folder):
    """Gives an empty bucket, which only `KEYS` open."""
    need(WEED.is_file(), "install SeaweedFS: .ci/setup/seaweedfs.sh")
    key_id, secret = KEYS.values()
    user = {"name": "keeper", "credentials": [{"accessKey": key_id, "secretKey": secret}]}
    folder.mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": folder / "s3",
        "filer.localSocket": folder / "filer",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.preStopSeconds": 0,
    }
    command = [WEED, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    url = f"http://127.0.0.1:{ports['s3.port']}/originals/lists"
    bucket = Bucket(BucketSettings(url=url, region="us-east-1", key_id=key_id, secret=secret))

    def is_ready():
        assert weed.poll() is None, (folder / "log").read_text()
        with suppress(httpx.TransportError, Unavailable):
            made = f"http://127.0.0.1:{ports['filer.port']}/buckets/originals/"
            httpx.post(made, trust_env=False)
            bucket.put("ready", b"yes")
            bucket.delete(["ready"])
            return True

    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as weed,
    ):
        try:
            eventually(is_ready, 90)
            yield bucket
        finally:
            weed.kill()
