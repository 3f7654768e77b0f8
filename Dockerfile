# BUILDER_IMAGE needs Rust, a C compiler and a CA bundle.
ARG BUILDER_IMAGE=rust:1.95-slim-bookworm

FROM ${BUILDER_IMAGE} AS build
ARG PROFILE=release
ARG CARGO_FLAGS=
WORKDIR /src
COPY . .
RUN cargo build --locked --bin unstarve --profile "${PROFILE}" ${CARGO_FLAGS}
# The image holds the binary, the C libraries that it links and the CA bundle: no shell.
RUN if [ "${PROFILE}" = dev ]; then folder=debug; else folder=${PROFILE}; fi \
 && install -D "target/${folder}/unstarve" /image/usr/local/bin/unstarve \
 && for file in $(ldd /image/usr/local/bin/unstarve | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do \
      install -D "${file}" "/image${file}" || exit; \
    done

# Empty, because the libraries above would overwrite those of any other base.
FROM scratch
LABEL org.opencontainers.image.title=unstarve \
      org.opencontainers.image.description="Rescues Kubernetes services from thread-pool starvation" \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /image/ /
COPY LICENSE /usr/share/doc/unstarve/LICENSE
ENV PATH=/usr/local/bin
# Makes glibc give back the memory of large replies, and keep one heap however many cores the node has.
ENV MALLOC_MMAP_THRESHOLD_=131072 MALLOC_ARENA_MAX=1
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/unstarve"]
CMD ["run"]
