FROM node:22-bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
COPY . /source
RUN python3 -m venv /tools && /tools/bin/pip wheel --no-deps --wheel-dir /wheels /source

FROM python:3.11-slim-bookworm
RUN apt-get update \
 && apt-get install -y --no-install-recommends iperf3 iperf nuttcp iputils-ping iputils-tracepath traceroute tcpdump pmacct \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --create-home --home-dir /var/lib/meshglass meshglass
COPY requirements.txt /tmp/
COPY --from=build /wheels /tmp/wheels
RUN pip install --no-cache-dir -r /tmp/requirements.txt /tmp/wheels/*.whl
USER meshglass
WORKDIR /var/lib/meshglass
ENV DJANGO_SETTINGS_MODULE=meshglass.settings
