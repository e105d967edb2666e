apiVersion: v2
name: outrigger
description: A multiplayer game, written in Luau, as a fleet of servers
version: 0.1.0
appVersion: 0.1.0
# The gateways' `sleep` hook needs this.
kubeVersion: ">=1.30.0-0"
