"""The review page over a run folder on a real S3 server."""

import json
import subprocess
import sys
from contextlib import contextmanager
from os import environ
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import pytest

from tests.runtime.execution.minio import Minio

pytestmark = pytest.mark.system


@contextmanager
def killed_afterwards(url, minio):
    """Yields a function that calls the page's server."""
    command = [sys.executable, "-m", "htvw_dask", "review", url, "--no-browser"]
    with subprocess.Popen(command, env=environ | minio.env, stdout=subprocess.PIPE, text=True) as server:

        def call(name, **fields):
            request = Request(
                f"{address}api/{name}", json.dumps(fields).encode(), {"Content-Type": "application/json"}
            )
            with build_opener(ProxyHandler({})).open(request) as response:
                return json.load(response)

        try:
            address = server.stdout.readline().strip()
            yield call
        finally:
            server.kill()


def test_answers_outlast_a_killed_server_and_are_saved(folder, truth, tmp_path):
    with Minio(tmp_path) as minio:
        minio.upload(folder, "archive/run")
        with killed_afterwards("s3://archive/run", minio) as call:
            asked = call("ask", concept="dog", count=6, passed=[])["photos"]
            answers = ({"photos": [at], "values": [["dog", truth[at["path"]] == "dog"]]} for at in asked)
            call(
                "sync", actions=[answer | {"id": str(n), "do": "answer"} for n, answer in enumerate(answers)]
            )
        with killed_afterwards("s3://archive/run", minio) as call:
            call("save")
        with minio.fs.open("archive/run/labels.csv") as stream:
            labels = pd.read_csv(stream)
    answered = labels[labels.source == "answered"]
    assert set(answered.path) == {at["path"] for at in asked if truth[at["path"]] == "dog"} != set()
