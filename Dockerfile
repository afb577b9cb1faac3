# A server for the default model. See docs/deploying.md.
FROM python:3.14-slim
ARG EXTRAS=serve
COPY pyproject.toml README.md LICENSE /fvtf/
COPY src /fvtf/src
RUN pip install --no-cache-dir "/fvtf[$EXTRAS]" && rm -r /fvtf && useradd --create-home --uid 1000 fvtf
USER fvtf
ENV NUMBA_CACHE_DIR=/tmp/numba FVTF_CACHE=/tmp/fvtf HF_HOME=/tmp/huggingface
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["fvtf"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
