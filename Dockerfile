# Targets: serving (the default) and training, and for NVIDIA GPUs serving-gpu and training-gpu.

FROM python:3.11-slim AS base
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/divrec divrec
# numba must be able to write its compiled kernels, which fit only the CPU that made them.
ENV DIVREC_HOME=/var/lib/divrec \
    NUMBA_CACHE_DIR=/tmp/numba \
    PIP_NO_CACHE_DIR=1 \
    PIP_ROOT_USER_ACTION=ignore \
    PYTHONUNBUFFERED=1
WORKDIR /app
COPY pyproject.toml constraints.txt README.md LICENSE deploy/first_model.py ./
COPY service service
COPY training training
ENTRYPOINT ["divrec"]


FROM base AS training
# PyPI's torch brings several gigabytes of CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install -c constraints.txt --no-deps --index-url "$TORCH_INDEX" torch
RUN pip install -c constraints.txt ".[cpu,train,postgres]"
USER 10001


# Only torch uses the GPU here. faiss-gpu would add a second version of CUDA to the process.
FROM base AS training-gpu
RUN pip install -c constraints.txt ".[cpu,train,postgres]"
USER 10001


FROM base AS server
EXPOSE 8000
# The port accepts connections only once a model is loaded and its kernels are compiled.
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]


FROM server AS serving-gpu
RUN pip install -c constraints.txt ".[gpu,postgres]"
USER 10001


FROM server AS serving
RUN pip install -c constraints.txt ".[cpu,postgres]"
USER 10001
