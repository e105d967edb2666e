# Outrigger itself, as deploy/Dockerfile builds it.
image: outrigger:0.1.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Give either `image` or `files`.
game:
  # Outrigger with your game in /game, as deploy/game.Dockerfile builds it.
  image: ""
  # Each file in base64, by its path. They go in ConfigMaps. `outrigger pack GAME` prints them.
  files: {}
  # The longest drain_grace in game.toml, which `outrigger pack` also sets. Pods get 115 s more to stop.
  drainSeconds: 300

# A second version of the game, for a share of new players. Its nodes are set up as `node` says.
canary:
  # As `game`. With neither an image nor files there is no canary. `outrigger pack GAME --canary 10%` prints them.
  game: { image: "", files: {}, drainSeconds: 300 }
  percent: 10
  replicas: 1

# A Secret of your own, in place of the one that the chart makes. docs/deploying.md lists its keys.
existingSecret: ""

# Certificates in PEM to trust besides the public roots, such as a managed database's: --set-file trustedCa=ca.pem
trustedCa: ""

auth:
  # What your login service signs HS256 tokens with. If it is empty, the chart makes one up.
  secret: ""
  # Or where that service's public keys are.
  jwksUrl: ""
  # The iss and the aud that tokens must have. With jwksUrl, a token that has any other aud is refused.
  issuer: ""
  audience: ""
  allowGuests: false

gateway:
  replicas: 2
  # Sites whose pages may join.
  allowOrigins: []
  # Networks whose X-Forwarded-For is believed. Without your ingress here, all players share one join limit.
  trustedProxies: []
  service:
    type: ClusterIP
    port: 7770
    annotations: {}
  # The Service for gRPC. Its annotations must make your ingress controller use HTTP/2.
  grpcService:
    annotations:
      traefik.ingress.kubernetes.io/service.serversscheme: h2c
  autoscaling: { enabled: false, minReplicas: 2, maxReplicas: 10, cpuPercent: 60 }
  resources:
    requests: { cpu: 100m, memory: 64Mi }
    limits: { memory: 1Gi }
  # More flags, as OUTRIGGER_<FLAG>, in the form of a container's `env`.
  env: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

node:
  replicas: 2
  # Standing servers of `main` on each node, and the most servers of any kind.
  servers: 1
  maxServers: 256
  autoscaling: { enabled: false, minReplicas: 2, maxReplicas: 20, cpuPercent: 60 }
  # There is no CPU limit, since throttling shows as late ticks.
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 2Gi }
  # The name of a Secret of your own. Its key SHOP is what scripts get from secret("shop").
  gameSecrets: ""
  env: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

redis:
  # One Redis with no disk. The fleet rebuilds what it holds.
  bundled: true
  image: redis:7.2
  maxMemory: 768mb
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 1Gi }
  # Your own, with `bundled: false`. It is kept in the Secret.
  url: ""

# Saved data. With neither `bundled` nor `url`, scripts have no store.
store:
  # One PostgreSQL on a volume, which uninstalling leaves in place.
  bundled: true
  image: postgres:17
  # The id of the image's `postgres` user.
  user: 999
  size: 8Gi
  storageClass: ""
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  # Your own, with `bundled: false`. It is kept in the Secret.
  url: ""

networkPolicy:
  enabled: true
  # Who else may reach the admin ports, such as your backend and Prometheus, as a policy's `from`.
  # Pods of this namespace with the label outrigger-admin=RELEASE always may.
  adminFrom: []

ingress:
  enabled: false
  className: ""
  host: ""
  # A Secret with the host's certificate.
  tlsSecret: ""
  annotations: {}
  # gRPC has an Ingress of its own, which takes these too. Some controllers are told here to use HTTP/2.
  grpcAnnotations:
    nginx.ingress.kubernetes.io/backend-protocol: GRPC
    # A player's whole stream counts as one request's body.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"

# In place of an Ingress, a route on a Gateway of Kubernetes' Gateway API, version 1.2 or later.
httpRoute:
  enabled: false
  # Such as [{ name: public, namespace: edge }].
  parentRefs: []
  hostnames: []
  annotations: {}

# The first two need the Prometheus operator, and the third Grafana's sidecar.
monitoring:
  serviceMonitor: false
  alerts: false
  dashboard: false
  # For the operator's selectors.
  labels: {}
