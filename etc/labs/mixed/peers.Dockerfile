# docker build -t glbd-peers -f peers.Dockerfile .
ARG BASE_IMAGE=debian:12-slim
FROM $BASE_IMAGE
RUN apt-get update \
 && apt-get install -y --no-install-recommends bird2 gobgpd iproute2 iputils-ping \
 && mkdir -p /run/bird
