# From the repository's root:
#
#   docker build -f deploy/Dockerfile -t lockstep .
#   docker run -p 127.0.0.1:8080:8080 -e LOCKSTEP_API_KEY -v lockstep:/var/lib/lockstep lockstep MODEL

FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN scripts/run --version \
    && apt-get install -y --no-install-recommends dpkg-dev file \
    && cmake --build build/release --target package

FROM debian:12-slim
RUN --mount=type=bind,from=build,source=/source/build/release,target=/built \
    apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /built/lockstep_*.deb \
    && rm -rf /var/lib/apt/lists \
    && useradd --system --create-home --home-dir /var/lib/lockstep lockstep
USER lockstep
VOLUME /var/lib/lockstep
EXPOSE 8080
ENTRYPOINT ["lockstep", "serve", "--host", "0.0.0.0", "--cache-dir", "/var/lib/lockstep/state"]
