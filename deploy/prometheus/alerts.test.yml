# promtool test rules alerts.test.yml
# Each case is healthy, or only briefly not, for an hour, and then goes wrong.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="divrec"}', values: 1x60 0x60 }
    alert_rule_test:
      - { alertname: DivrecDown, eval_time: 63m }
      - alertname: DivrecDown
        eval_time: 67m
        exp_alerts:
          - exp_labels: { severity: critical, job: divrec }
            exp_annotations: { summary: "A replica does not answer." }

  - interval: 1m
    input_series:
      - { series: 'up{job="divrec"}', values: 1x60 stale }
    alert_rule_test:
      - { alertname: DivrecDown, eval_time: 63m }
      - alertname: DivrecDown
        eval_time: 67m
        exp_alerts:
          - exp_labels: { severity: critical, job: divrec }
            exp_annotations: { summary: "A replica does not answer." }

  - interval: 1m
    input_series:
      - { series: 'divrec_requests_total{route="/recommend/{user_id}", status="200"}', values: 0+1000x120 }
      - { series: 'divrec_requests_total{route="/recommend/{user_id}", status="500"}', values: 0+5x60 330+30x59 }
      - { series: 'divrec_requests_total{route="other", status="200"}', values: 0+9000x120 }
    alert_rule_test:
      - { alertname: DivrecErrors, eval_time: 60m }
      - alertname: DivrecErrors
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "More than 1% of requests fail." }

  - interval: 1m
    input_series:
      - { series: 'divrec_database_up', values: 1x60 0x60 }
    alert_rule_test:
      - { alertname: DivrecDatabaseDown, eval_time: 61m }
      - alertname: DivrecDatabaseDown
        eval_time: 63m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The database is unreachable or full, so writes are refused." }

  - interval: 1m
    input_series:
      - { series: 'divrec_shed_requests_total', values: 0x55 9x4 10+10x59 }
    alert_rule_test:
      - { alertname: DivrecOverloaded, eval_time: 60m }
      - alertname: DivrecOverloaded
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A replica keeps refusing requests because its queue is full." }

  - interval: 1m
    input_series:
      - { series: 'divrec_request_seconds_bucket{route="/recommend/{user_id}", le="0.05"}', values: 0+995x60 60600+900x59 }
      - { series: 'divrec_request_seconds_bucket{route="/recommend/{user_id}", le="0.1"}', values: 0+1000x120 }
      - { series: 'divrec_request_seconds_bucket{route="/recommend/{user_id}", le="+Inf"}', values: 0+1000x120 }
    alert_rule_test:
      - { alertname: DivrecSlow, eval_time: 60m }
      - alertname: DivrecSlow
        eval_time: 80m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "More than 1% of lists take over 50 ms." }

  - interval: 1m
    input_series:
      - { series: 'divrec_event_lag_seconds', values: 0.1x30 60x90 }
      - { series: 'divrec_database_up', values: 1x30 0x29 1x60 }
    alert_rule_test:
      - { alertname: DivrecEventLag, eval_time: 60m }
      - alertname: DivrecEventLag
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Events and catalogue changes take over 5 seconds to show." }

  - interval: 1m
    input_series:
      - { series: 'divrec_cache_breaker_open', values: 0x55 1 0x3 1x60 }
    alert_rule_test:
      - { alertname: DivrecCacheDown, eval_time: 60m }
      - alertname: DivrecCacheDown
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A replica is doing without Redis." }

  - interval: 1m
    input_series:
      - { series: 'divrec_model_refused', values: 0x60 1x60 }
    alert_rule_test:
      - { alertname: DivrecModelRefused, eval_time: 61m }
      - alertname: DivrecModelRefused
        eval_time: 64m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The active model cannot be loaded, so an older one is serving." }

  - interval: 1m
    input_series:
      - { series: 'divrec_model_workers{instance="a", version="old"}', values: 2x120 }
      - { series: 'divrec_model_workers{instance="b", version="old"}', values: 2x60 stale }
      - { series: 'divrec_model_workers{instance="b", version="new"}', values: _x61 2x60 }
    alert_rule_test:
      - { alertname: DivrecModelsDiffer, eval_time: 65m }
      - alertname: DivrecModelsDiffer
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Workers are serving different model versions." }

  - interval: 1m
    input_series:
      - { series: 'divrec_model_age_seconds', values: 687600+60x120 }
    alert_rule_test:
      - { alertname: DivrecModelOld, eval_time: 60m }
      - alertname: DivrecModelOld
        eval_time: 75m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The model is more than 8 days old." }

  - interval: 1m
    input_series:
      - { series: 'divrec_lists_total{source="personal"}', values: 0+60x60 3610+10x59 }
      - { series: 'divrec_lists_total{source="popular"}', values: 0+40x120 }
    alert_rule_test:
      - { alertname: DivrecMostlyPopular, eval_time: 60m }
      - alertname: DivrecMostlyPopular
        eval_time: 110m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Most lists are the popular fallback." }

  - interval: 1m
    input_series:
      - { series: 'divrec_lists_total{source="personal"}', values: 0+100x120 }
      - { series: 'divrec_short_lists_total', values: 0+20x60 1250+50x59 }
    alert_rule_test:
      - { alertname: DivrecShortLists, eval_time: 60m }
      - alertname: DivrecShortLists
        eval_time: 110m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Over a quarter of lists are shorter than asked for." }
