# docs/deploying.md says what to do about each alert.
groups:
  - name: divrec
    rules:
      - alert: DivrecDown
        expr: up{job="divrec"} == 0 or absent(up{job="divrec"})
        for: 5m
        labels: { severity: critical }
        annotations: { summary: A replica does not answer. }

      # Probes and scrapes are the route "other", and would hide the failures of a quiet service.
      - alert: DivrecErrors
        expr: >
          sum(rate(divrec_requests_total{route!="other", status=~"5.."}[5m]))
          / sum(rate(divrec_requests_total{route!="other"}[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations: { summary: More than 1% of requests fail. }

      - alert: DivrecDatabaseDown
        expr: divrec_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The database is unreachable or full, so writes are refused." }

      - alert: DivrecOverloaded
        expr: rate(divrec_shed_requests_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: A replica keeps refusing requests because its queue is full. }

      - alert: DivrecSlow
        expr: >
          histogram_quantile(0.99,
          sum by (le) (rate(divrec_request_seconds_bucket{route=~"/(recommend|similar).*"}[5m]))) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations: { summary: More than 1% of lists take over 50 ms. }

      - alert: DivrecEventLag
        expr: divrec_event_lag_seconds > 5 and divrec_database_up == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Events and catalogue changes take over 5 seconds to show. }

      # The breaker closes for a moment at each retry, so one sample says little.
      - alert: DivrecCacheDown
        expr: avg_over_time(divrec_cache_breaker_open[2m]) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations: { summary: A replica is doing without Redis. }

      - alert: DivrecModelRefused
        expr: divrec_model_refused == 1
        for: 2m
        labels: { severity: warning }
        annotations: { summary: "The active model cannot be loaded, so an older one is serving." }

      - alert: DivrecModelsDiffer
        expr: count(sum by (version) (divrec_model_workers)) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Workers are serving different model versions. }

      - alert: DivrecModelOld
        expr: max(divrec_model_age_seconds) > 8 * 86400
        for: 10m
        labels: { severity: warning }
        annotations: { summary: The model is more than 8 days old. }

      - alert: DivrecMostlyPopular
        expr: sum(rate(divrec_lists_total{source="popular"}[15m])) / sum(rate(divrec_lists_total[15m])) > 0.5
        for: 30m
        labels: { severity: warning }
        annotations: { summary: Most lists are the popular fallback. }

      - alert: DivrecShortLists
        expr: sum(rate(divrec_short_lists_total[15m])) / sum(rate(divrec_lists_total[15m])) > 0.25
        for: 30m
        labels: { severity: warning }
        annotations: { summary: Over a quarter of lists are shorter than asked for. }
