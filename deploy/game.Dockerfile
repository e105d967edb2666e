# Your game on top of Outrigger: docker build -f deploy/game.Dockerfile -t arena:1 examples/arena

ARG OUTRIGGER_IMAGE=outrigger:0.1.0

FROM ${OUTRIGGER_IMAGE}
COPY --chown=65532:65532 . /game
