# Whatever is not given here is as in `Scenario::default`, which is the spike.
- name: spike
  about: Load jumps from 24 to 120 requests a second, on 2 pods that serve 20 each
- name: ceiling
  about: The spike, with at most 3 replicas
  maxReplicas: 3
- name: slowdep
  about: Steady load, and a dependency slows from 400 ms to 1.2 s
  load: [[0, 24]]
  call: [[60, 0.4], [60, 1.2], [210, 1.2], [210, 0.4]]
- name: fulldep
  about: Load jumps from 24 to 80 a second, and the dependency can take only 45
  load: [[60, 24], [60, 80], [210, 80], [210, 24]]
  dependencyConnections: 18
- name: elastic
  about: .NET's default pool, 1 s calls, and load jumps from 4 to 100 a second
  load: [[60, 4], [60, 100], [210, 100], [210, 4]]
  call: [[0, 1]]
  threads: 1
  threadGrowth: 0.4
- name: cpu
  about: Requests burn CPU, and load jumps from 6 to 40 a second
  load: [[60, 6], [60, 40], [210, 40], [210, 6]]
  call: [[0, 0.14]]
  threads: 1
  cpuWhenFull: 1
- name: healthy
  about: Load rises from 12 to 30 a second, within capacity
  load: [[60, 12], [60, 30], [210, 30], [210, 12]]
- name: ramp
  about: Load climbs slowly from 24 to 64 a second
  load: [[60, 24], [300, 64]]
- name: twice
  about: A spike, and the same again after everything was given back
  duration: 480
  load: [[60, 24], [60, 120], [150, 120], [150, 24], [300, 24], [300, 120], [390, 120], [390, 24]]
- name: spike30
  about: The spike, seen through 30 s scrapes
  scrapeInterval: 30
- name: retries
  about: Load jumps from 12 to 60 a second, and callers try twice more after any failure
  load: [[60, 12], [60, 60], [210, 60], [210, 12]]
  threads: 4
  maxReplicas: 16
  retries: 2
  retryAfter: 0.1
- name: restarts
  about: The spike, with HTTP probes, so that starved pods are restarted
  readinessProbe: {periodSeconds: 5}
  livenessProbe: {}
- name: mixed
  about: A slow path jumps from 12 to 60 a second, and starves a cheap one
  load: [[60, 12], [60, 60], [210, 60], [210, 12]]
  otherPaths: [{path: /cheap, load: [[0, 40]], call: [[0, 0.001]]}]
  threads: 4
  maxReplicas: 3
- name: bulkhead
  about: The mixed incident, with a limit counter for each path
  load: [[60, 12], [60, 60], [210, 60], [210, 12]]
  otherPaths: [{path: /cheap, load: [[0, 40]], call: [[0, 0.001]]}]
  threads: 4
  maxReplicas: 3
  limitByPath: true
- name: hung
  about: From 60 s on, the calls of one pod in four never return
  load: [[0, 24]]
  threads: 4
  replicas: 4
  stuckPod: [60, 14400]
  eviction: true
- name: deadlock
  about: A dependency slows from 250 ms to 1.8 s, and the pools that it fills never recover
  load: [[0, 10]]
  call: [[45, 0.25], [45, 1.8], [230, 1.8], [230, 0.25]]
  otherPaths: [{path: /cheap, load: [[0, 70]], call: [[0, 0.001]]}]
  threads: 6
  maxReplicas: 2
  deadlocks: true
  eviction: true
  limitByPath: true
- name: internal
  about: The spike, on a service with no ingress and no runtime metrics
  workFrom: Service
  poolMetrics: false
- name: websockets
  about: A spike of 15 s, on a service whose WebSockets would fill a cap
  load: [[60, 4], [60, 18], [75, 18], [75, 4]]
  call: [[0, 0.8]]
  threads: 4
  otherPaths: [{path: /hub, requests: Stream, load: [[0, 1.5]], call: [[0, 600]]}]
  routerMetrics: false
- name: longpolls
  about: A path goes from 2 to 7 a second on 4 threads, beside long polls that hold none
  load: [[60, 2], [60, 7], [210, 7], [210, 2]]
  call: [[0, 0.8]]
  threads: 4
  replicas: 1
  maxReplicas: 1
  otherPaths: [{path: /poll, requests: Waiting, load: [[0, 1]], call: [[0, 20]]}]
  limitByPath: true
