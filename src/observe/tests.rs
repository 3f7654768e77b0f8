use serde_json::{Value, json};

use super::containers::application;
use super::probe_port::{self, SelectingService};
use crate::cluster::PodSummary;
use crate::metrics::Backend;
use crate::policy::{HttpVersion, PolicySpec};

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

fn pod(annotations: &str, containers: &str) -> PodSummary {
    let object = json!({
        "metadata": {"labels": {"app": "web"}, "annotations": yaml(annotations)},
        "spec": {"containers": yaml(containers)},
        "status": {"phase": "Running", "podIP": "10.0.0.7"},
    });
    PodSummary::reduce(&serde_json::from_str(&object.to_string()).unwrap()).unwrap()
}

fn spec() -> PolicySpec {
    serde_yaml::from_str("{targetRef: {kind: Deployment, name: web}, queueObjective: 1s}").unwrap()
}

/// Each case has the pod's annotations, its container's ports and readiness probe, the Service's
/// ports, and the Service's port that an ingress names. `h2` marks HTTP/2.
const PORTS: &str = "
- {ports: {http: 8080}, readiness: {tcpSocket: {port: 8080}}, service: [{port: 80, targetPort: 8080}], is: '8080'}
- {ports: {app: 8080}, service: [{port: 80, targetPort: app}], backend: '80', is: '8080'}
- {ports: {app: 8080}, service: [{port: 80, targetPort: app}], is: probe-port}
- {service: [{name: web, port: 80, appProtocol: http}], is: '80'}
- {service: [{name: api, port: 90, appProtocol: kubernetes.io/h2c}], is: 90 h2}
- {service: [{name: grpc, port: 90}, {name: http, port: 80}], backend: http, is: '80'}
- {service: [{name: http-metrics, port: 9090}, {name: grpc-api, port: 90}], is: 90 h2}
- {ports: {metrics: 9090}, service: [{name: http, port: 80, targetPort: metrics}], is: probe-port}
- {annotations: {prometheus.io/port: '9090'}, ports: {http: 9090, http-api: 8080}, is: '8080'}
- {service: [{name: https, port: 443}], backend: https, is: probe-port}
- {service: [{name: http, port: 80, protocol: UDP}], is: probe-port}
- {ports: {postgres: 5432}, readiness: {tcpSocket: {port: 5432}}, is: probe-port}
- {ports: {app: 8080}, readiness: {httpGet: {port: app}}, service: [{port: 8080}], is: '8080'}
- {readiness: {grpc: {port: 90}}, is: 90 h2}
- {readiness: {httpGet: {port: 8443, scheme: HTTPS}}, is: probe-port}
- {readiness: {httpGet: {port: 15020, path: /app-health/app/readyz}}, is: probe-port}
- {ports: {health: 8081}, readiness: {httpGet: {port: health}}, is: '8081'}
- {ports: {app: 8080, management: 8081}, readiness: {httpGet: {port: management}}, is: probe-port}
- {ports: {http: 8080, management: 8081}, readiness: {httpGet: {port: management}}, is: '8080'}
- {readiness: {httpGet: {port: 8081}}, service: [{port: 8080}], is: probe-port}
- {annotations: {unstarve.io/probe-port: '7000'}, ports: {http: 8080}, is: '7000'}
- {annotations: {unstarve.io/probe-port: grpc}, ports: {http: 8080, grpc: 90}, is: 90 h2}
- {annotations: {unstarve.io/probe-port: 'host:80'}, ports: {http: 8080}, is: must be}
- {annotations: {unstarve.io/probe: 'false'}, ports: {http: 8080}, is: has the annotation}
";

#[test]
fn the_probe_goes_to_the_port_that_serves_plain_http() {
    for case in yaml(PORTS).as_array().unwrap() {
        let ports = case["ports"].as_object().into_iter().flatten();
        let ports = ports.map(|(name, number)| json!({"name": name, "containerPort": number}));
        let container = json!({"name": "app", "ports": Vec::from_iter(ports), "readinessProbe": case["readiness"]});
        let annotations = case
            .get("annotations")
            .map_or("{}".into(), Value::to_string);
        let pod = pod(&annotations, &format!("[{container}]"));
        let service = |app, ports: &Value| {
            let service = json!({"name": app, "selector": {"app": app}, "ports": ports});
            serde_json::from_value::<SelectingService>(service).ok()
        };
        let of_others = service("other", &json!([{"name": "http", "port": 1}]));
        let services = Vec::from_iter(
            of_others
                .into_iter()
                .chain(service("web", &case["service"])),
        );
        let backends = Vec::from_iter(case["backend"].as_str().map(|port| Backend {
            service: "web".into(),
            port: Some(port.into()),
            ..Backend::default()
        }));
        let readiness = application(&pod, &spec()).unwrap().readiness_port;
        let endpoint = pod.endpoint.as_ref().unwrap();
        let expected = case["is"].as_str().unwrap();
        match probe_port::choose(&pod, endpoint, readiness, &services, &backends) {
            Ok(port) if port.version == HttpVersion::Http2 => {
                assert_eq!(format!("{} h2", port.number), expected, "{case}")
            }
            Ok(port) => assert_eq!(port.number.to_string(), expected, "{case}"),
            Err(why) => assert!(why.contains(expected), "{case}: {why}"),
        }
    }
}

#[test]
fn only_the_applications_http_and_grpc_probes_have_a_timeout_that_counts() {
    let pod = pod(
        "{}",
        "
- {name: istio-proxy, ports: [{containerPort: 15001}], readinessProbe: {httpGet: {port: 15021}}}
- {name: logs, ports: [{name: metrics, containerPort: 2020}], livenessProbe: {httpGet: {port: 2020}}}
- name: app
  ports: [{containerPort: 8080}]
  livenessProbe: {exec: {command: ['true']}}
  readinessProbe: {httpGet: {port: 8080}, timeoutSeconds: 5}
",
    );
    assert_eq!(application(&pod, &spec()).unwrap().probe_timeout, Some(5.0));
}
