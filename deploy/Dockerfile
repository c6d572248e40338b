# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-slim

COPY pyproject.toml constraints.txt /src/
COPY loop_pipeline /src/loop_pipeline
COPY client /src/client
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[postgres]' && rm -r /src

RUN useradd --create-home loop && install -d -o loop /data /dagster
COPY deploy/dagster.yaml /dagster/
ENV LOOP_HOME=/data DAGSTER_HOME=/dagster HF_HOME=/data/models
USER loop
WORKDIR /data

CMD ["loop", "up", "--no-dagster"]
