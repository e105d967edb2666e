rule_files: [../../deploy/chart/files/alerts.yaml]

tests:
  # All is well for 20 minutes, and then everything goes wrong.
  - interval: 1m
    input_series:
      - { series: outrigger_topic_gaps_total, values: 0x20 1+1x20 }
      - { series: outrigger_store_failures_total, values: 0x20 9+9x20 }
      - { series: outrigger_store_sessions_lost_total, values: 0x20 1+1x20 }
      - { series: outrigger_topic_lanes_down, values: 0x20 1x20 }
      - { series: outrigger_topic_queued_bytes, values: 900x20 20000000x20 }
      - { series: 'outrigger_joins_total{result="ok"}', values: 0+100x41 }
      - { series: 'outrigger_joins_total{result="full"}', values: 0+1x20 40+20x20 }
      - { series: 'outrigger_tick_seconds_bucket{le="0.05"}', values: 0+1200x20 25000+1000x20 }
      - { series: 'outrigger_tick_seconds_bucket{le="0.1"}', values: 0+1200x41 }
      - { series: 'outrigger_tick_seconds_bucket{le="+Inf"}', values: 0+1200x41 }
      - { series: outrigger_script_errors_total, values: 0+1x20 80+60x20 }
      - { series: 'outrigger_goodbyes_total{reason="transferred"}', values: 0+50x41 }
      - { series: 'outrigger_goodbyes_total{reason="server_closed"}', values: 0x20 1+1x20 }
    promql_expr_test:
      - expr: count(ALERTS) or vector(0)
        eval_time: 20m
        exp_samples: [{ labels: "{}", value: 0 }]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{ labels: "{}", value: 9 }]
