enable: >-
  call instrument(app) from unstarve's examples/runtime-fastapi.yaml, which serves /metrics and gives
  the queue probe an endpoint that needs a thread
families:
  # The event loop serves the page, so it answers while every thread is blocked.
  - name: the example's module (fastapi_threads_waiting)
    anchor: fastapi_threads_waiting
    signals:
      queue: sum $by (fastapi_threads_waiting{$scope})
      busy: sum $by (fastapi_threads_busy{$scope}) / (sum $by (fastapi_threads_limit{$scope}) > 0)
      threads: sum $by (fastapi_threads_limit{$scope})
      completed: sum $by (irate(fastapi_requests_completed_total{$scope}[$range]))
      inFlight: sum $by (fastapi_threads_busy{$scope})

page: {path: /metrics}

probeAdvice: >-
  FastAPI answers a missing path without a thread, so the queue probe needs an empty `def` endpoint.
  Add one at /.well-known/unstarve, or name one in the pods' annotation unstarve.io/probe-path.

detection:
  programs: [uvicorn, fastapi, uvicorn.workers.uvicornworker, uvicorn_worker.uvicornworker]
  imageWords: [fastapi, uvicorn]
  variablePrefixes: [UVICORN_]

advice:
  findBlockingCall: >-
    Under load, run `py-spy dump --pid PID`: the frame that most AnyIO worker threads share is the call
    to fix.
  dumpThreads: >-
    run `py-spy dump --pid PID`
  avoidBlocking: >-
    Put a timeout on every outbound call. Make the endpoints that wait `async def`, with an asynchronous
    client such as `httpx.AsyncClient`, so that they need no thread.
  overlapCalls: >-
    Start independent calls together with `asyncio.gather`.
