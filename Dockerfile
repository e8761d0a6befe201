FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
# Without `cadre up`, whose installer doubles the build and has no use in a cluster.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo install --locked --profile dist --path cli --no-default-features --root /out

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 65532 --user-group --no-create-home --no-log-init --home-dir /data/home cadre
COPY --from=build /out/bin/cadre /usr/local/bin/cadre
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/cadre"]
