# A fleet on one machine. docs/deploying.md has the commands.

name: outrigger

x-part: &part
  image: ${OUTRIGGER_IMAGE:-outrigger:0.1.0}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

x-environment: &environment
  OUTRIGGER_SECRET: ${OUTRIGGER_SECRET:?set it to 16 characters or more}
  OUTRIGGER_OTHER_SECRET: ${OUTRIGGER_OTHER_SECRET:-}
  OUTRIGGER_REDIS: redis://redis

x-timing: &timing
  interval: 2s
  timeout: 2s
  retries: 15

x-node: &node
  <<: *part
  environment:
    <<: *environment
    OUTRIGGER_GATEWAY: gateway:7771
    OUTRIGGER_ADMIN: 0.0.0.0:7781
    OUTRIGGER_STORE: postgres://outrigger:${STORE_PASSWORD:-outrigger}@store/postgres
  # A file of OUTRIGGER_GAME_SECRET_ variables.
  env_file: ${GAME_SECRETS:-/dev/null}
  volumes:
    - type: bind
      source: ${GAME:-../examples/arena}
      target: /game
      read_only: true
  healthcheck:
    <<: *timing
    test: [CMD, outrigger, probe, "127.0.0.1:7781"]
  # Compose stops these first, so the rest are there for the whole drain.
  depends_on:
    gateway: { condition: service_healthy }
    store: { condition: service_healthy }
  # The longest drain_grace in game.toml, and 115 s.
  stop_grace_period: 6m55s

services:
  redis:
    image: ${REDIS_IMAGE:-redis:7.2}
    command: [redis-server, --save, "", --protected-mode, "no", --maxmemory-policy, noeviction]
    restart: unless-stopped
    healthcheck:
      <<: *timing
      test: [CMD, redis-cli, ping]

  # Only the other services can reach it.
  store:
    image: ${POSTGRES_IMAGE:-postgres:17}
    user: postgres
    entrypoint: [sh, /postgres.sh]
    environment:
      PGDATA: /var/lib/postgresql/outrigger
      STORE_PASSWORD: ${STORE_PASSWORD:-outrigger}
    volumes:
      - ./chart/files/postgres.sh:/postgres.sh:ro
      - store:/var/lib/postgresql
    restart: unless-stopped
    stop_signal: SIGINT
    healthcheck:
      <<: *timing
      test: [CMD, pg_isready, --host=127.0.0.1, --username=outrigger, --dbname=postgres]

  gateway:
    <<: *part
    command: [gateway, --listen, "0.0.0.0:7770", --admin, "0.0.0.0:7771"]
    environment:
      <<: *environment
      # These are passed on if you have set them.
      OUTRIGGER_ALLOW_GUESTS:
      OUTRIGGER_ALLOW_ORIGIN:
      OUTRIGGER_AUTH_AUDIENCE:
      OUTRIGGER_AUTH_ISSUER:
      OUTRIGGER_AUTH_JWKS:
      OUTRIGGER_AUTH_SECRET:
    ports:
      - ${PLAYERS_AT:-127.0.0.1:7770}:7770
      - 127.0.0.1:7771:7771
    healthcheck:
      <<: *timing
      test: [CMD, outrigger, probe, "127.0.0.1:7771"]
    depends_on:
      redis: { condition: service_healthy }

  node-1:
    <<: *node
    command: [node, /game, --advertise, "node-1:7781"]

  node-2:
    <<: *node
    command: [node, /game, --advertise, "node-2:7781"]

volumes:
  store:
