# From the repository's root: docker build -f deploy/Dockerfile -t outrigger:0.1.0 .

# The first needs Rust and a C++ compiler. The second needs libstdc++, and a glibc no older than the first's.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:12-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked \
    && install -D -s target/release/outrigger /out/usr/local/bin/outrigger \
    && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
    && rm -r target

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
USER 65532:65532
EXPOSE 7770 7771 7780 7781
ENTRYPOINT ["/usr/local/bin/outrigger"]
CMD ["--help"]
