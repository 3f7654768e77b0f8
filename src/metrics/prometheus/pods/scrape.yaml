name: up
anchor: up
early: true
signals:
  # A pod may have several targets: a sidecar that always answers, or a port that never does.
  up: >-
    min $by (up{$scope} and max_over_time(up{$scope}[15m]) == 1)
    or max $by (up{$scope})
