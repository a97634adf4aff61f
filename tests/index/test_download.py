"""Where a model comes from: a stand-in for the Hub on loopback, the cache, or the client."""

import hashlib
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from flask import Flask, request, send_file
from werkzeug.serving import make_server

from htvw_dask.index.backbones.model_files import checksum_of
from tests import small
from tests.index.tiny_models import save_dinov2
from tests.runtime.execution.processes import free_ports, need, running, wait_for

pytestmark = pytest.mark.system
NAME, COMMIT = "facebook/dinov2-small", "c0" * 20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Path(save_dinov2(tmp_path_factory.mktemp("dinov2")))


@pytest.fixture
def hub(model):
    """Its address, and the paths that it was asked for."""
    app, asked = Flask(__name__), []
    app.before_request(lambda: asked.append(request.path))
    sizes = {file.name: file.stat().st_size for file in model.iterdir()}

    @app.get(f"/api/models/{NAME}/revision/{COMMIT}")
    def info():
        return {"id": NAME, "sha": COMMIT, "siblings": [{"rfilename": name} for name in sizes]}

    @app.get(f"/api/models/{NAME}/tree/{COMMIT}")
    def tree():
        return [{"type": "file", "path": name, "size": size, "oid": name} for name, size in sizes.items()]

    @app.get(f"/{NAME}/resolve/{COMMIT}/<name>")
    def file(name):
        response = send_file(model / name, etag=hashlib.sha256(name.encode()).hexdigest())
        response.headers["X-Repo-Commit"] = COMMIT
        return response

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever).start()
    yield f"http://127.0.0.1:{server.port}", asked
    server.shutdown()


@pytest.fixture
def silent():
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def htvw(home, endpoint, checksum, *arguments, within=()):
    """The command, with the tiny model pinned in the real one's place."""
    script = (
        "from htvw_dask import cli; from htvw_dask.index.backbones.model_files import PINNED\n"
        f"PINNED[{NAME!r}] = {COMMIT!r}, {checksum!r}; cli.main()"
    )
    env = {
        "PATH": os.environ["PATH"],
        "HF_HOME": str(home),
        "HF_ENDPOINT": endpoint,
        "HF_HUB_ETAG_TIMEOUT": "1",
    }
    command = [*within, sys.executable, "-c", script, *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


def test_the_pinned_commit_is_downloaded_once_and_checked(model, hub, silent, tmp_path):
    address, asked = hub
    done = htvw(tmp_path, address, checksum_of(model), "download", "default")
    assert done.returncode == 0, done.stderr
    folder = Path(done.stdout.strip())
    assert small.snapshot(folder) == small.snapshot(model)
    assert all(COMMIT in path for path in asked)
    asked.clear()
    for endpoint in address, silent:
        assert htvw(tmp_path, endpoint, checksum_of(model), "download", "default").stdout == done.stdout
    assert not asked
    (folder / "model.safetensors").write_bytes(b"damaged")
    assert (
        "fails its checksum; delete"
        in htvw(tmp_path, address, checksum_of(model), "download", "default").stderr
    )


def test_without_network_or_cache_one_line_names_both_ways_on(table, silent, tmp_path):
    done = htvw(tmp_path, silent, "", "run", table, "--out", tmp_path / "run", "--scheduler=threads")
    assert done.returncode == 2
    assert re.fullmatch("error: .*pretrained.model=FOLDER.*--config classic", done.stderr.splitlines()[-1])
    assert not (tmp_path / "run").exists()


def test_a_worker_without_the_hub_gets_the_model_from_the_client(model, hub, table, tmp_path):
    address = f"tcp://127.0.0.1:{(port := free_ports(1)[0])}"
    alone = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    offline = {"HF_HOME": str(tmp_path / "worker"), "HF_HUB_OFFLINE": "1"}
    with (
        running(["dask", "scheduler", f"--port={port}", *alone], tmp_path / "scheduler.log"),
        running(["dask", "worker", address, "--nthreads=1", *alone], tmp_path / "worker.log", offline),
    ):
        wait_for(lambda: "Registered" in (tmp_path / "worker.log").read_text(), "the worker")
        job = "run", table, "--out", tmp_path / "run", "--scheduler", address
        done = htvw(tmp_path / "client", hub[0], checksum_of(model), *job)
    assert done.returncode == 0, done.stderr
    (delivered,) = tmp_path.glob("worker/**/model.safetensors")
    assert small.snapshot(delivered.parent) == small.snapshot(model)


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="needs root, for a network of its own")
def test_with_the_model_cached_no_process_turns_to_any_host(model, hub, table, tmp_path):
    """Every system call that names an address is traced, in a namespace that has only loopback."""
    need("unshare", "ip", "strace")
    htvw(tmp_path, hub[0], checksum_of(model), "download", "default")
    trace = "strace", "-f", "--seccomp-bpf", "-e", "connect,sendto,sendmsg,sendmmsg", "-o", tmp_path / "trace"
    within = "unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", *trace
    done = htvw(tmp_path, hub[0], checksum_of(model), "run", table, "--out", tmp_path / "run", within=within)
    assert done.returncode == 0, done.stderr
    called = set(re.findall(r'port=htons\((\d+)\)[^"]*"([^"]+)"', (tmp_path / "trace").read_text()))
    assert {host for _, host in called} == {"127.0.0.1"}
    assert not {port for port, _ in called} & {"53", hub[0].rpartition(":")[2]}
