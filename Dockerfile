# docker build --target cpu --tag lab/worldloom:0.1 .
# docker build --target gpu --tag lab/worldloom:0.1-gpu .
# docker build --target web --tag lab/worldloom:0.1-web .
# docker build --target beam --tag lab/worldloom:0.1-beam .

ARG BASE=python:3.11-slim-bookworm
ARG BEAM_SDK=apache/beam_python3.11_sdk:2.79.0

FROM ${BASE} AS base
# Open3D loads the last four libraries. Robot programs run under bubblewrap, if EXTRAS has `robots`.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
    bubblewrap libseccomp2 wget libegl1 libgl1 libgomp1 libusb-1.0-0 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 1000 --create-home worldloom && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/constraints.txt PYTHONUNBUFFERED=1
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY worldloom /source/worldloom
COPY worldloom_verifiers /source/worldloom_verifiers
# A RayJob goes through Ray's job server, which comes with ray[default].
ARG EXTRAS=beam,gcs,k8s,ray,scans,wandb
RUN pip install "/source[${EXTRAS}]" "ray[default]"
# A pod's root may be read-only.
ENV XDG_CACHE_HOME=/tmp/cache WANDB_DIR=/tmp
WORKDIR /home/worldloom
# No ENTRYPOINT, so that any command can be given, as KubeRay and `docker run` do.
CMD ["worldloom", "--help"]

FROM base AS gpu
# PyTorch hands some operations to Triton, which compiles them with gcc.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# The node supplies NVIDIA's driver, and PyTorch's wheels bring CUDA with them. The processors of
# Qwen's vision-language models need torchvision.
ARG GPU_EXTRAS=gl,train
RUN pip install "/source[${GPU_EXTRAS}]" torchvision
# Tells EGL of the driver, for rendering without a display.
RUN mkdir -p /usr/share/glvnd/egl_vendor.d \
    && echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_nvidia.so.0"}}' \
    > /usr/share/glvnd/egl_vendor.d/10_nvidia.json
ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility
# Where GKE mounts the driver and nvidia-smi.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=${PATH}:/usr/local/nvidia/bin
USER 1000:1000

FROM base AS web
RUN apt-get update \
    && apt-get install --yes --no-install-recommends chromium-headless-shell fonts-liberation \
    && rm -rf /var/lib/apt/lists/*
ARG WEB_EXTRAS=web
RUN pip install "/source[${WEB_EXTRAS}]"
USER 1000:1000

FROM ${BEAM_SDK} AS beam-sdk

# For a runner's workers. Beam's boot program expects to be root.
FROM base AS beam
RUN pip install "apache-beam[gcp]"
COPY --from=beam-sdk /opt/apache/beam /opt/apache/beam
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM base AS cpu
USER 1000:1000
