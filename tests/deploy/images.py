"""Build the images for `make test-deploy`, without a registry: python -m tests.deploy.images

This is the one step that needs a network. The tests then run in a namespace that has none.
"""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / ".images"
STORAGE = [f"--root={FOLDER}/storage", f"--runroot={FOLDER}/run"]
BASE, PAUSE, PLAIN, DEEP = (f"localhost/{name}" for name in ("base:1", "pause:1", "htvw:test", "htvw:deep"))
#: crun refuses a machine that has both versions of cgroups.
PODMAN = ["podman", *STORAGE, f"--tmpdir={FOLDER}/tmp", "--runtime=runc", "--cgroup-manager=cgroupfs"]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def call(*command):
    subprocess.run(list(map(str, command)), check=True, cwd=ROOT)


def build_base():
    """Debian with Python. It trusts what this machine trusts, which may include a proxy."""
    packages, files = "python3-venv,python-is-python3,ca-certificates", FOLDER / "base.tar"
    trust = f"--customize-hook=upload {CERTIFICATES} {CERTIFICATES}"
    call("mmdebstrap", "--quiet", "--variant=apt", f"--include={packages}", trust, "bookworm", files)
    path = "--change=ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    call(*PODMAN, "import", "--quiet", path, f"--change=ENV PIP_CERT={CERTIFICATES}", files, BASE)
    call(*PODMAN, "import", "--quiet", path, '--change=CMD ["sleep", "infinity"]', files, PAUSE)
    files.unlink()


def build(tag, *options):
    recipe = "--file=deploy/Dockerfile", "--ignorefile=deploy/Dockerfile.dockerignore"
    how = "--isolation=chroot", "--layers", "--pull-never", f"--build-arg=BASE={BASE}"
    call("buildah", *STORAGE, "build", *recipe, *how, *options, f"--tag={tag}", ".")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if subprocess.run([*PODMAN, "image", "exists", PAUSE]).returncode:
        build_base()
    build(PLAIN, "--build-arg=PRESETS=default")
    wheels = os.environ.get("PIP_FIND_LINKS", "")  # such as a folder with torch's CPU build
    shared = [f"--volume={wheels}:{wheels}:ro"] if os.path.isdir(wheels) else []
    build(DEEP, "--build-arg=EXTRAS=deep", f"--build-arg=PIP_FIND_LINKS={wheels}", *shared)
