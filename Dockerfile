# The zarrtrail command, for Nextflow processes and clusters. CI does not build this image.
FROM python:3.12-slim
# Nextflow reads a task's resource use with ps.
RUN apt-get update && apt-get install -y --no-install-recommends procps && rm -rf /var/lib/apt/lists/*
COPY . /src
RUN pip install --no-cache-dir /src && rm -rf /src
CMD ["zarrtrail", "--help"]
