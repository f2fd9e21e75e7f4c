# From the repository's root: docker build --file gateway/packaging/Dockerfile --tag crossdock .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package crossdock

FROM debian:bookworm-slim
# The authorities are for bridges, directories, databases and token providers that speak TLS.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 crossdock \
    && useradd --uid 10001 --gid crossdock --home-dir /var/lib/crossdock --shell /usr/sbin/nologin crossdock \
    && install --directory --owner crossdock --group crossdock --mode 0700 /var/lib/crossdock
COPY --from=build /source/target/release/crossdock /usr/local/bin/
COPY gateway/packaging/container.toml /etc/crossdock/crossdock.toml

ENV CROSSDOCK_CONFIG=/etc/crossdock/crossdock.toml
USER 10001:10001
WORKDIR /var/lib/crossdock
VOLUME /var/lib/crossdock
EXPOSE 5672 61613 15674 15672 4747 4747/udp
ENTRYPOINT ["crossdock"]
CMD ["serve"]
