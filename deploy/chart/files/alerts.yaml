groups:
  - name: outrigger
    rules:
      - alert: OutriggerMessagesLost
        expr: sum by (namespace) (increase(outrigger_topic_gaps_total[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Messages between servers may have been lost. Scripts have been sent messaging.gap.

      - alert: OutriggerRedisAway
        expr: outrigger_topic_lanes_down > 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: A pod cannot use Redis. Its messages are safe for the first 60 s.

      - alert: OutriggerPublishesQueueing
        expr: outrigger_topic_queued_bytes > 16 * 2^20
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Redis is full or too slow. At 64 MiB queued, publish raises errors.

      - alert: OutriggerStoreAway
        expr: sum by (namespace) (rate(outrigger_store_failures_total[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Nodes cannot use the store's database. What players earn is unsaved until they can.

      - alert: OutriggerSessionsLost
        expr: sum by (namespace) (increase(outrigger_store_sessions_lost_total[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A server stalled or was cut off, and its sessions have gone back to their last save.

      - alert: OutriggerJoinsFailing
        expr: >-
          sum by (namespace) (rate(outrigger_joins_total{result=~"full|unavailable"}[5m]))
          > 0.05 * sum by (namespace) (rate(outrigger_joins_total[5m]))
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of joins find no seat. Add nodes, or raise their most servers.

      - alert: OutriggerTicksSlow
        expr: histogram_quantile(0.99, rate(outrigger_tick_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of a node's ticks take longer than the 50 ms that they have at 20 a second.

      - alert: OutriggerScriptErrors
        expr: sum by (namespace) (rate(outrigger_script_errors_total[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The game's scripts keep raising errors. The nodes' logs have the tracebacks.

      - alert: OutriggerPlayersDropped
        expr: sum by (namespace) (increase(outrigger_goodbyes_total{reason="server_closed"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A server closed with players on it, since no other had seats for them.
