FROM python:3.12-slim
COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src \
    && useradd --system sheaf && install -d -o sheaf -m 700 /data
USER sheaf
ENV SHEAF_DATA=/data SHEAF_HOST=0.0.0.0
ENTRYPOINT ["sheaf"]
