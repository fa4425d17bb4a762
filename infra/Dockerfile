# From the repository root: docker build --file infra/Dockerfile --tag morelli .
# PyTorch's Linux wheel brings its CUDA libraries, so one image serves the head and the GPU workers.
FROM python:3.11-slim-bookworm

# KubeRay's probes call wget, and some wheels need OpenMP.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 wget && rm -rf /var/lib/apt/lists/*

WORKDIR /morelli
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY platform platform
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt . && useradd --create-home --uid 1000 ray
COPY jobs jobs
COPY serve serve

USER 1000
ENV RAY_USAGE_STATS_ENABLED=0
CMD ["morelli", "--help"]
