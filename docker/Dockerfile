# From the repository's root: docker build -f docker/Dockerfile -t sealflow .
FROM node:22-bookworm-slim AS node

FROM python:3.13-slim-bookworm AS build
# With Node at hand, the install also builds the dashboard.
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
COPY . /source
ARG EXTRAS=knowledge,mcp,models,otel,policies,postgres,s3,scripts
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && python -m venv /opt/sealflow \
    && /opt/sealflow/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[${EXTRAS}]"
# The doctor fetches the embedded Temporal, so that a container starts without a download.
RUN XDG_CACHE_HOME=/tmp/cache /opt/sealflow/bin/sealflow doctor --data-dir /tmp/data \
    && cp /tmp/cache/sealflow/temporal/bin/temporal /opt/sealflow/bin/temporal

FROM python:3.13-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home sealflow \
    && install --directory --owner sealflow --group sealflow --mode 700 /data
COPY --from=build /opt/sealflow /opt/sealflow
ENV PATH=/opt/sealflow/bin:$PATH SEALFLOW_DATA_DIR=/data
USER 10001:10001
WORKDIR /home/sealflow
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health/ready'); assert c.getresponse().status == 200"]
ENTRYPOINT ["sealflow"]
CMD ["serve", "--workers", "auto", "--host", "0.0.0.0", "--port", "8000"]
