"""A real S3 server on loopback, with the bucket `archive`."""

import secrets
from contextlib import ExitStack

import pytest

from tests.runtime.execution.processes import fetch, free_ports, need, running, wait_for


class Minio(ExitStack):
    def __init__(self, folder, host="127.0.0.1"):
        super().__init__()
        need("minio")
        self.folder, self.endpoint = folder, f"http://{host}:{free_ports(1)[0]}"
        self.keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": secrets.token_hex()}
        #: All that a client needs, and what keeps it from looking for keys elsewhere.
        self.env = self.keys | {"AWS_ENDPOINT_URL": self.endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
        user, password = self.keys.values()
        self.fs = pytest.importorskip("s3fs").S3FileSystem(
            key=user, secret=password, endpoint_url=self.endpoint, use_listings_cache=False
        )

    def start(self):
        env = dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), self.keys.values(), strict=True))
        env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        command = ["minio", "server", self.folder / "objects", "--address", self.endpoint.split("//")[1]]
        self.process = self.enter_context(running(command, self.folder / "minio.log", env))
        wait_for(lambda: fetch(f"{self.endpoint}/minio/health/cluster"), "MinIO")

    def __enter__(self):
        self.enter_context(pytest.MonkeyPatch.context()).setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            self.start()
            self.fs.mkdir("archive")
        except BaseException:
            self.close()
            raise
        return self

    def upload(self, folder, prefix):
        found = [path for path in folder.rglob("*") if path.is_file()]
        for path in found:
            self.fs.pipe_file(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
