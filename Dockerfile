FROM rust:1.95-bookworm AS build
RUN rustup target add wasm32-wasip2
WORKDIR /source
COPY . .
# For the logs, since .git is not copied.
ARG EBB_COMMIT
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    make static && mkdir /programs && cp target/release/ebb target/release/ebb-pod /programs/

FROM scratch
COPY --from=build /programs/ /
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
ENTRYPOINT ["/ebb"]
