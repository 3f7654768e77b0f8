{{- if include "unstarve.hasAdmissionPolicy" . }}
{{- /* No namespace has a dot, so releases of one name in different namespaces never meet. */}}
{{- $name := printf "%s.%s" (include "unstarve.fullname" .) .Release.Namespace }}
{{- $account := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "unstarve.serviceAccountName" .) }}
{{- /* With the hash at its end, so that a user's own unstarve-auth does not count as the operator's. */}}
{{- $ownName := "unstarve-[-a-z0-9]+-[0-9a-f]{8}" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-the-operator
      expression: >-
        request.userInfo.username == {{ toJson $account }}
        {{- /* With only Roles the operator sets no finalizer, so this policy guards its Middlewares. */}}
        {{- with .Values.namespaces }} ||
        (request.operation == 'DELETE' && request.resource.resource == 'middlewares' && request.namespace in {{ toJson . }} &&
        oldObject.metadata.name.matches('^{{ $ownName }}$') && 'unstarve.io/limit' in oldObject.metadata.?annotations.orValue({}))
        {{- end }}
  matchConstraints:
    resourceRules:
      {{- $patched := include "unstarve.workloadKinds" . | fromJsonArray }}
      {{- range $group, $resource := dict
        "" "services"
        "autoscaling" "horizontalpodautoscalers"
        "gateway.networking.k8s.io" "httproutes"
        "keda.sh" "scaledobjects"
        "networking.k8s.io" "ingresses"
        "traefik.io" "ingressroutes"
        "unstarve.io" "starvationpolicies" }}
        {{- $patched = append $patched (dict "apiGroup" $group "resource" $resource) }}
      {{- end }}
      {{- $patched = append $patched (dict "apiGroup" "gateway.networking.k8s.io" "resource" "grpcroutes") }}
      {{- range $patched }}
      - {apiGroups: [{{ quote .apiGroup }}], apiVersions: ["*"], resources: [{{ quote .resource }}], operations: [UPDATE]}
      {{- end }}
      - apiGroups: [traefik.io, gateway.envoyproxy.io, networking.istio.io]
        apiVersions: ["*"]
        resources: [middlewares, backendtrafficpolicies, sidecars]
        operations: [CREATE, UPDATE, DELETE]
  variables:
    - name: resource
      expression: request.resource.resource + '.' + request.resource.group
    {{- range $age, $object := dict "old" "oldObject" "new" "object" }}
    - name: {{ $age }}
      expression: "dyn({{ $object }} == null ? {} : {{ $object }})"
    - name: {{ $age }}Spec
      expression: variables.{{ $age }}.?spec.orValue({})
    - name: {{ $age }}Labels
      expression: variables.{{ $age }}.metadata.?labels.orValue({})
    - name: {{ $age }}Annotations
      expression: variables.{{ $age }}.metadata.?annotations.orValue({})
    {{- end }}
    - name: isOwn
      expression: >-
        variables.resource in ['middlewares.traefik.io', 'backendtrafficpolicies.gateway.envoyproxy.io', 'sidecars.networking.istio.io'] &&
        (request.operation == 'DELETE' ? variables.old : variables.new).metadata.name.matches('^{{ $ownName }}$')
    - name: editsUsersObject
      expression: request.operation == 'UPDATE' && !variables.isOwn
    # The annotations that list Traefik middlewares.
    - name: middlewareLists
      expression: >-
        {
          'services.': ['traefik.ingress.kubernetes.io/service.middlewares'],
          'ingresses.networking.k8s.io': ['traefik.ingress.kubernetes.io/router.middlewares']
        }[?variables.resource].orValue([])
    - name: writableSpecFields
      expression: >-
        {
          'horizontalpodautoscalers.autoscaling': ['minReplicas'],
          'scaledobjects.keda.sh': ['minReplicaCount'],
          'ingressroutes.traefik.io': ['routes'],
          'httproutes.gateway.networking.k8s.io': ['rules'],
          'grpcroutes.gateway.networking.k8s.io': ['rules'],
          'backendtrafficpolicies.gateway.envoyproxy.io': ['circuitBreaker', 'rateLimit'],
          'sidecars.networking.istio.io': ['inboundConnectionPool', 'ingress']
        }[?variables.resource].orValue([])
    # Of those, the list whose items have only one writable field; that field; and the items' usual other fields.
    - name: list
      expression: >-
        {
          'ingressroutes.traefik.io': ['routes', 'middlewares', 'kind', 'match', 'priority', 'services', 'syntax', 'observability'],
          'httproutes.gateway.networking.k8s.io': ['rules', 'filters', 'name', 'matches', 'backendRefs', 'timeouts'],
          'grpcroutes.gateway.networking.k8s.io': ['rules', 'filters', 'name', 'matches', 'backendRefs'],
          'sidecars.networking.istio.io': ['ingress', 'connectionPool', 'port', 'defaultEndpoint']
        }[?variables.resource].orValue(['', ''])
    {{- range $age := list "old" "new" }}
    - name: {{ $age }}Items
      expression: variables.{{ $age }}Spec[?variables.list[0]].orValue([])
    - name: {{ $age }}Middlewares
      expression: >-
        variables.middlewareLists.map(key, dyn(variables.{{ $age }}Annotations[?key].orValue('').split(',').map(m, m.trim()).filter(m,
          m != '' && !m.matches('^[-a-z0-9]+[-_]{{ $ownName }}@kubernetescrd$')))) +
        variables.{{ $age }}Items.map(item, item.?middlewares.orValue([]).filter(m, !m.name.matches('^{{ $ownName }}$'))) +
        variables.{{ $age }}Items.map(item, item.?filters.orValue([]).filter(f, !(
          f.type == 'ExtensionRef' && f.extensionRef.group == 'traefik.io' && f.extensionRef.kind == 'Middleware' &&
          f.extensionRef.name.matches('^{{ $ownName }}$'))))
    - name: {{ $age }}Finalizers
      expression: variables.{{ $age }}.metadata.?finalizers.orValue([]).filter(f, f != 'unstarve.io/release')
    {{- end }}
  # Forbidden, because that is the answer on which the operator does without a right.
  validations:
    {{- if .Values.namespaces }}
    - message: a route refers to this Middleware, and Traefik would drop the route without it; set the policy's mode to Observe instead
      reason: Forbidden
      expression: request.userInfo.username == {{ toJson $account }} || namespaceObject.status.phase == 'Terminating'
    {{- end }}
    - message: unstarve may create, change and delete only the limit objects that are named as its own
      reason: Forbidden
      expression: variables.isOwn || (request.operation == 'UPDATE' && variables.resource != 'middlewares.traefik.io')
    - message: a Middleware or BackendTrafficPolicy of unstarve may hold nothing but a limit
      reason: Forbidden
      expression: >-
        !variables.isOwn || (
          variables.resource == 'middlewares.traefik.io' ?
            variables.newSpec.all(k, k in ['inFlightReq', 'rateLimit']) && !variables.newSpec.?rateLimit.?redis.hasValue() :
          variables.resource == 'backendtrafficpolicies.gateway.envoyproxy.io' ?
            variables.newSpec.all(k, k in ['targetRefs', 'mergeType', 'circuitBreaker', 'rateLimit']) :
          true)
    - message: unstarve may not change this field of the spec
      reason: Forbidden
      expression: >-
        !variables.editsUsersObject || (
          {{- include "unstarve.cel.sameBut" (list "variables.old" "variables.new" "k in ['metadata', 'spec']") | nindent 10 }} &&
          {{- include "unstarve.cel.sameBut" (list "variables.oldSpec" "variables.newSpec" "k in variables.writableSpecFields") | nindent 10 }})
    {{- /* Kubernetes 1.30's CEL cannot walk two lists in step, so they are compared one field at a time. */}}
    {{- $sameField := "variables.oldItems.map(i, i[?k]) == variables.newItems.map(i, i[?k])" }}
    - message: unstarve may not change a route, a backend or a port
      reason: Forbidden
      # Naming the usual fields keeps the cost linear in the number of routes.
      expression: >-
        !variables.editsUsersObject || (
          variables.list.all(k, k == variables.list[1] || {{ $sameField }}) &&
          (variables.oldItems + variables.newItems).all(item, item.all(k, k in variables.list || {{ $sameField }})))
    - message: unstarve may add and remove only its own Middleware
      reason: Forbidden
      expression: "!variables.editsUsersObject || variables.oldMiddlewares == variables.newMiddlewares"
    - message: unstarve may not change this label, annotation, owner or finalizer
      reason: Forbidden
      {{- $annotation := "k.startsWith('unstarve.io/') || k in variables.middlewareLists || (variables.resource == 'ingresses.networking.k8s.io' && k.startsWith('nginx.ingress.kubernetes.io/limit-'))" }}
      {{- $field := "k in ['labels', 'annotations', 'finalizers', 'managedFields', 'generation', 'resourceVersion']" }}
      expression: >-
        !variables.editsUsersObject || (
          variables.oldFinalizers == variables.newFinalizers &&
          {{- include "unstarve.cel.sameBut" (list "variables.old.metadata" "variables.new.metadata" $field) | nindent 10 }} &&
          {{- include "unstarve.cel.sameBut" (list "variables.oldLabels" "variables.newLabels" "k.startsWith('unstarve.io/')") | nindent 10 }} &&
          {{- include "unstarve.cel.sameBut" (list "variables.oldAnnotations" "variables.newAnnotations" $annotation) | nindent 10 }})
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "unstarve.labels" . | nindent 4 }}
spec:
  policyName: {{ quote $name }}
  validationActions: [Deny]
{{- end }}
