apiVersion: v2
name: unstarve
description: Recognises thread-pool starvation, then adds replicas and limits traffic at the ingress
type: application
version: 0.2.0
appVersion: 0.2.0
# The CRD's rules name the field at fault, which older API servers cannot do.
kubeVersion: ">=1.29.0-0"
keywords: [autoscaling, load-shedding, prometheus, thread-pool]
