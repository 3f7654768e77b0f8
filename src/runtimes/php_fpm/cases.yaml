# The fields are described in ../cases.rs.

- case: php-fpm, whose listen_queue_length is a capacity
  family: php-fpm
  series:
    phpfpm_up{pool="www"}: [1, 1, 1]
    phpfpm_listen_queue{pool="www"}: [0, 0, 200]
    phpfpm_listen_queue_length{pool="www"}: [511, 511, 511]
    phpfpm_active_processes{pool="www"}: [1, 1, 10]
    phpfpm_total_processes{pool="www"}: [10, 10, 10]
    phpfpm_accepted_connections{pool="www"}: [0, 500, 550]
  reads: {queue: [0, 200], busy: [0.1, 1], completed: [100, 10], up: [1, 1]}

# By default php-fpm_exporter passes on FPM's own counts, in which every process but an idle one is active.
- case: php-fpm whose workers go on after fastcgi_finish_request
  family: php-fpm
  series:
    phpfpm_listen_queue: [0, 0, 7]
    phpfpm_listen_queue_length: [511, 511, 511]
    phpfpm_active_processes: [0, 1, 2]
    phpfpm_total_processes: [2, 2, 2]
    phpfpm_process_state{child="0",state="Finishing"}: [0, 1, 1]
    phpfpm_process_state{child="1",state="Finishing"}: [0, 0, 1]
  reads: {busy: [0.5, 1], inFlight: [1, 2], threads: [2, 2]}

- case: php-fpm on a Unix socket, where the queue always reads 0
  family: php-fpm
  series:
    phpfpm_listen_queue: [0, 0, 0]
    phpfpm_listen_queue_length: [0, 0, 0]
    phpfpm_active_processes: [1, 1, 10]
    phpfpm_total_processes: [10, 10, 10]
  reads: {queue: [~, ~], busy: [0.1, 1]}

- case: php-fpm on demand, which has no idle process until it meets its limit
  family: php-fpm
  series:
    phpfpm_listen_queue: [0, 0, 0, 0, 0]
    phpfpm_listen_queue_length: [511, 511, 511, 511, 511]
    phpfpm_active_processes: [1, 1, 8, 20, 2]
    phpfpm_total_processes: [1, 1, 8, 20, 2]
    phpfpm_max_active_processes: [1, 1, 8, 20, 20]
    phpfpm_max_children_reached: [0, 0, 0, 1, 1]
  reads: {busy: [~, ~, ~, 1, ~]}

- case: php-fpm on demand on a Unix socket
  family: php-fpm
  series:
    phpfpm_listen_queue: [0, 0, 0, 0]
    phpfpm_listen_queue_length: [0, 0, 0, 0]
    phpfpm_active_processes: [1, 1, 8, 20]
    phpfpm_total_processes: [1, 1, 8, 20]
    phpfpm_max_active_processes: [1, 1, 8, 20]
    phpfpm_max_children_reached: [0, 0, 0, 1]
  reads: {busy: [~, ~, ~, 1]}

- case: php-fpm's exporter answers while the status page does not
  family: php-fpm
  series:
    up: [1, 1, 1]
    phpfpm_up: [1, 1, 0]
    phpfpm_active_processes: [1, 1]
  reads: {up: [1, 0]}
