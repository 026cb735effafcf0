FROM python:3.11-slim AS build
WORKDIR /src
RUN python -m venv /opt/reliant
COPY requirements.txt .
RUN /opt/reliant/bin/pip install --no-cache-dir -r requirements.txt
COPY . .
RUN /opt/reliant/bin/pip install --no-cache-dir --no-deps .
# Beside the program, where it is found although the data folder is a volume.
RUN RELIANT_DATA_DIR=/tmp/data /opt/reliant/bin/reliant download_embedding_model \
    && mv /tmp/data/models /opt/reliant/models && chmod -R a+rX /opt/reliant/models

FROM python:3.11-slim
RUN useradd --system --uid 10001 reliant && install -d -o reliant -m 700 /data
COPY --from=build /opt/reliant /opt/reliant
ENV PATH=/opt/reliant/bin:$PATH RELIANT_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
CMD ["reliant", "serve", "--host", "0.0.0.0"]
