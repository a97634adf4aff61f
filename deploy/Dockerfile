# One image for the scheduler, the workers and the job. From the repository's root:
#   docker build -f deploy/Dockerfile -t htvw:0.3.0 .
#   docker build -f deploy/Dockerfile -t htvw:0.3.0-deep --build-arg EXTRAS=deep .
# BASE is any Debian or Ubuntu whose `python` is 3.11 or newer, with venv.
ARG BASE=python:3.11-slim-bookworm
FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY configs configs
COPY htvw_dask htvw_dask
# Bytecode is compiled now, because a read-only root file system cannot keep it later.
RUN python -m venv /opt/htvw \
    && /opt/htvw/bin/pip install --no-cache-dir --compile --constraint constraints.txt '.[s3]'
# torch comes with CUDA, unless one of the two pip settings leads to its CPU build.
ARG EXTRAS
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
RUN [ -z "$EXTRAS" ] || /opt/htvw/bin/pip install --no-cache-dir --compile --constraint constraints.txt ".[$EXTRAS]"
# The models of these presets are downloaded into the image, as with --build-arg PRESETS="default deep-text".
ARG PRESETS
RUN [ -z "$PRESETS" ] || HF_HUB_CACHE=/opt/htvw/models /opt/htvw/bin/htvw download $PRESETS

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini wordnet-base \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /tmp htvw \
    && python -m compileall -q -x /test "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/htvw /opt/htvw
ARG PRESETS
ARG HELD=${PRESETS:+/opt/htvw/models}
ENV HF_HUB_CACHE=${HELD:-/tmp/models}
# numba compiles for the node's own CPU, so its cache is filled at run time.
ENV PATH=/opt/htvw/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
# As process 1, Python would neither die of SIGTERM nor reap orphans.
ENTRYPOINT ["tini", "--"]
CMD ["htvw", "--help"]
