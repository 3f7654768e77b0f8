# The fields are described in ../cases.rs.

- case: FastAPI, calm and then with all 40 threads blocked
  family: fastapi_threads_waiting
  series:
    fastapi_threads_waiting: [0, 0, 25]
    fastapi_threads_busy: [2, 4, 40]
    fastapi_threads_limit: [40, 40, 40]
    fastapi_requests_completed_total: [0, 50, 50]
  reads: {queue: [0, 25], busy: [0.1, 1], threads: [40, 40], inFlight: [4, 40], completed: [10, 0]}
