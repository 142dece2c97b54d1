# docker build --target cpu --tag lab/worldloom:0.1 .
# docker build --target gpu --tag lab/worldloom:0.1-gpu .
# docker build --target web --tag lab/worldloom:0.1-web .

FROM python:3.11-slim-bookworm AS base
# Open3D loads the last four libraries, and the health checks of some KubeRay versions call wget.
# Robot programs run under bubblewrap, if EXTRAS has `robots` and the pod may make user namespaces.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
    bubblewrap libseccomp2 libegl1 libgl1 libgomp1 libusb-1.0-0 wget \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 1000 --create-home worldloom
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
COPY pyproject.toml README.md LICENSE /source/
COPY worldloom /source/worldloom
COPY worldloom_verifiers /source/worldloom_verifiers
# A RayJob goes through Ray's job server, which comes with ray[default].
ARG EXTRAS=beam,k8s,ray,scans
RUN pip install "/source[${EXTRAS}]" "ray[default]"
WORKDIR /home/worldloom
# No ENTRYPOINT, so that any command can be given, as KubeRay and `docker run` do.
CMD ["worldloom", "--help"]

FROM base AS gpu
# The node supplies NVIDIA's driver, and PyTorch's wheels bring CUDA with them.
ARG GPU_EXTRAS=gl,train
RUN pip install "/source[${GPU_EXTRAS}]"
# Tells EGL of the driver, for rendering without a display.
RUN mkdir -p /usr/share/glvnd/egl_vendor.d \
    && echo '{"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_nvidia.so.0"}}' \
    > /usr/share/glvnd/egl_vendor.d/10_nvidia.json
ENV NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility
# Where GKE mounts the driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 1000:1000

FROM base AS web
RUN apt-get update \
    && apt-get install --yes --no-install-recommends chromium-headless-shell fonts-liberation \
    && rm -rf /var/lib/apt/lists/*
ARG WEB_EXTRAS=web
RUN pip install "/source[${WEB_EXTRAS}]"
USER 1000:1000

FROM base AS cpu
USER 1000:1000
