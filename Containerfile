# docs/guides/kubernetes.md says how to build and run this image.

# The binary needs the glibc and OpenSSL that it was built against, so keep the two on one release of Debian.
ARG BUILDER=rust:1.95-bookworm
ARG BASE=debian:bookworm-slim
# The stage or image that has the binary, as /kastellan.
ARG BINARY=build

FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package kastellan && cp target/release/kastellan /kastellan

FROM ${BINARY} AS binary

FROM ${BASE}
# The group is root's because a runtime gives that group to a user whom the image does not know.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bash ca-certificates curl libssl3 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --gid 0 --no-create-home --home-dir /var/lib/kastellan kastellan \
    && install -d -o 10001 -g 0 -m 770 /var/lib/kastellan
COPY --from=binary /kastellan /usr/local/bin/kastellan
COPY dist/entrypoint /usr/local/bin/
COPY LICENSE /usr/share/doc/kastellan/
COPY dist/strimzi/ /opt/cruise-control/

# All that Kastellan writes then goes to the one volume, which is its data folder.
ENV HOME=/var/lib/kastellan \
    XDG_STATE_HOME=/var/lib \
    XDG_CACHE_HOME=/var/lib/kastellan/cache \
    TMPDIR=/var/lib/kastellan
VOLUME /var/lib/kastellan
USER 10001:0
EXPOSE 7717
# tini reaps the processes that hooks leave behind.
ENTRYPOINT ["tini", "-s", "--", "entrypoint"]
CMD ["serve", "--config", "/etc/kastellan/kastellan.toml", "--listen", "0.0.0.0:7717"]
