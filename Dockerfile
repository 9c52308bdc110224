FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/nerite --root /installed && strip /installed/bin/nerite

# Functions run in this image's Python.
FROM python:3.12-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 930 --create-home --home-dir /var/lib/nerite nerite
COPY --from=build /installed/bin/nerite /usr/local/bin/
USER 930
WORKDIR /var/lib/nerite
VOLUME /var/lib/nerite
ENV NERITE_DATA=/var/lib/nerite/data NERITE_BIND=0.0.0.0
EXPOSE 9030 8030 8070
# It collects the processes that a user's function leaves behind.
ENTRYPOINT ["tini", "--", "nerite"]
CMD ["serve"]
