# From the top of the checkout: docker build -f docker/Dockerfile --target STAGE .

FROM debian:12-slim AS build
COPY scripts/install-packages.sh /usr/local/bin/
RUN install-packages.sh ca-certificates python3 python3-venv gcc libc6-dev cmake make nodejs npm
COPY . /source
RUN /source/docker/install.sh /opt/kraken

FROM build AS build-ray
RUN /source/docker/install.sh /opt/kraken ray

FROM debian:12-slim AS base
COPY scripts/install-packages.sh /usr/local/bin/
# llvm is for its symbolizer.
RUN install-packages.sh ca-certificates python3 llvm tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home kraken \
 && install -d -o kraken -g kraken /data
COPY docker/entry.sh /usr/local/bin/kraken-entry
ENV PATH=/opt/kraken/bin:$PATH

# For building targets, and for `kraken fuzz` and `kraken push` in CI. It runs as root, because
# GitHub's actions/checkout must write to folders that the runner mounts.
FROM base AS compilers
RUN install-packages.sh clang llvm-dev libclang-rt-dev make cmake git && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/kraken /opt/kraken
WORKDIR /home/kraken
# CI systems change HOME, and the pass would not be found there.
ENV XDG_CACHE_HOME=/var/cache
# The first compilation builds the LLVM pass, which would otherwise hold up every job.
RUN echo 'int main(void) { return 0; }' | kraken-cc -xc - -o /tmp/first && rm /tmp/first

FROM base AS service
USER 10001
WORKDIR /data
EXPOSE 8750
HEALTHCHECK --start-period=60s CMD ["kraken-entry", "health"]
ENTRYPOINT ["tini", "--", "kraken-entry"]
CMD ["serve"]

FROM service AS ray
COPY --from=build-ray /opt/kraken /opt/kraken
VOLUME /data

FROM service AS daemon
COPY --from=build /opt/kraken /opt/kraken
VOLUME /data
