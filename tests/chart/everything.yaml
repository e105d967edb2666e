# Turns on each option that a plain API server can check.
imagePullSecrets: [{ name: registry }]
game: { image: "arena:1" }
canary: { game: { image: "arena:2" }, percent: 0.5 }
auth: { jwksUrl: "https://login.example.com/keys", issuer: "it's $(OURS): #1", audience: "007", allowGuests: true }
gateway:
  allowOrigins: ["https://example.com", "https://example.org"]
  trustedProxies: [10.0.0.0/8]
  service: { type: LoadBalancer, port: 443, annotations: { example.com/internal: "true" } }
  autoscaling: { enabled: true }
  env: [{ name: OUTRIGGER_JOIN_RATE, value: "10" }]
node:
  maxServers: 1000000
  autoscaling: { enabled: true }
  env: [{ name: OUTRIGGER_LOG, value: debug }]
  podAnnotations: { example.com/owner: games }
  nodeSelector: { pool: games }
  tolerations: [{ key: games, operator: Exists }]
  affinity: { nodeAffinity: {} }
redis: { bundled: false, url: "rediss://:pass@redis.example.com" }
store: { bundled: false, url: "postgres://game:pass@db.example.com/game" }
networkPolicy:
  adminFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
ingress: { enabled: true, className: nginx, host: play.example.com, tlsSecret: play, annotations: { example.com/a: b } }
monitoring: { dashboard: true, labels: { release: prometheus } }
