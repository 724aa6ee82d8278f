FROM python:3.12-slim

# Kernels are compiled into the image, for any processor, so that a pod is ready in seconds.
ENV NUMBA_CACHE_DIR=/var/cache/blamerank NUMBA_CPU_NAME=generic
COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[falkordb]" \
    && useradd --uid 10001 --create-home blamerank \
    && install -d -o blamerank "$NUMBA_CACHE_DIR"
USER 10001
WORKDIR /home/blamerank
RUN blamerank demo --output /dev/null \
    && python -c "from blamerank.consumer.sources.traces.warmup import warm_up; warm_up()"

EXPOSE 8080
ENTRYPOINT ["blamerank"]
CMD ["--help"]
