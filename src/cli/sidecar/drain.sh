#!/bin/sh
# The sidecar's preStop hook. It moves the callers' connections to other pods while the application
# still serves. Its argument is HAProxy's PID file.
#
# A reload makes the old worker finish its requests and close its connections, while a new worker
# accepts the callers that have not yet learned that the pod is going. So the reload is repeated.

master=$(cat "$1")
listener=$(printf ':%04X 0*:0000 0A ' "$APPLICATION_PORT")

second=0
while [ $second -le 16 ]; do
  case $second in 0 | 2 | 4 | 8 | 16) kill -USR2 "$master" ;; esac
  sleep 1
  grep -qs "$listener" /proc/net/tcp /proc/net/tcp6 || break
  second=$((second + 1))
done
