apiVersion: v2
name: inventory
description: A service with unstarve's sidecar
version: 1.0.0
