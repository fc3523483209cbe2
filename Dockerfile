# `cargo xtask image` makes the same image without Docker.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# For `pintle version`: --build-arg PINTLE_BUILD_COMMIT="$(git rev-parse HEAD)"
ARG PINTLE_BUILD_COMMIT
ARG PINTLE_BUILD_TIME
RUN cargo rustc --release --locked --package=pintle --bin=pintle -- -Ctarget-feature=+crt-static

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /usr/share/zoneinfo /usr/share/zoneinfo
COPY --from=build /src/target/release/pintle /pintle
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
USER 65534:65534
ENTRYPOINT ["/pintle"]
