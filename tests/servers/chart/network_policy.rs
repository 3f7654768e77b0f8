//! What the chart's NetworkPolicy lets the operator reach.

use serde_json::{Value, json};

use super::Rendered;

#[test]
#[ignore = "needs helm: run make test"]
fn the_network_policy_lets_the_operator_reach_its_sources() {
    let rendered = Rendered::with(json!({
        "networkPolicy": {"enabled": true},
        "sources": {"a": {"url": "http://[fd00::1]:9090/x"}, "b": {"url": "http://mimir/prometheus"}},
    }));
    let ports = rendered.egress()[0]["ports"].as_array().unwrap();
    let ports: Vec<_> = ports.iter().map(|port| &port["port"]).collect();
    assert_eq!(ports, [53, 5353, 53, 5353, 443, 6443, 9090, 80]);
}

fn tcp(ports: Value) -> Value {
    let ports = ports.as_array().unwrap().iter();
    ports
        .map(|port| json!({"protocol": "TCP", "port": port}))
        .collect()
}

fn in_namespaces(names: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]})
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_network_policy_admits_direct_reading_unless_it_is_off_or_replaced() {
    let mut values = json!({"networkPolicy": {"enabled": true}});
    let traefik = json!({
        "namespaceSelector": in_namespaces(&["traefik", "kube-system"]),
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "traefik"}},
    });
    let wanted = [
        json!({"to": [traefik], "ports": tcp(json!(["metrics", 9100]))}),
        json!({"to": [{"namespaceSelector": {}}], "ports": [{"protocol": "TCP"}]}),
    ];
    assert_eq!(Rendered::with(values.clone()).egress()[1..], wanted);

    values["namespaces"] = json!(["shop"]);
    values["providers"]["traefik"]["pods"]["namespace"] = json!("traefik");
    let served = json!([{"namespaceSelector": in_namespaces(&["shop"])}]);
    assert_eq!(Rendered::with(values.clone()).egress()[2]["to"], served);

    let mut replaced = values.clone();
    replaced["networkPolicy"]["egress"] = json!([{"ports": [{"port": 443}]}]);
    values["direct"]["enabled"] = json!(false);
    values["sources"]["default"]["url"] = json!("http://prometheus");
    for values in [replaced, values] {
        assert_eq!(Rendered::with(values).egress().len(), 1);
    }
}

#[test]
#[ignore = "needs helm: run make test"]
fn the_network_policy_follows_what_the_admin_names() {
    let peers = json!([{"podSelector": {"matchLabels": {"guarded": "yes"}}}]);
    let urls = [
        "http://192.0.2.7:9100/metrics",
        "http://[2001:db8::7]/",
        "https://edge.example",
    ];
    let selector = "a.b/c=gateway, d==1,e!=f,g in (h,i),!j";
    let rendered = Rendered::with(json!({
        "networkPolicy": {"enabled": true, "targets": {"to": peers, "ports": ["metrics", 8080]}},
        "providers": {
            "istio": {"enabled": true, "pods": {"namespace": "edge", "selector": selector, "port": 15020}},
            "traefik": {"metricsUrls": urls},
        },
    }));
    let gateways = json!({
        "namespaceSelector": in_namespaces(&["edge"]),
        "podSelector": {"matchLabels": {"a.b/c": "gateway", "d": "1"}},
    });
    let wanted = [
        json!({"to": [gateways], "ports": tcp(json!([15020]))}),
        json!({"to": [{"ipBlock": {"cidr": "192.0.2.7/32"}}], "ports": tcp(json!([9100]))}),
        json!({"to": [{"ipBlock": {"cidr": "2001:db8::7/128"}}], "ports": tcp(json!([80]))}),
        json!({"ports": tcp(json!([443]))}),
        json!({"to": peers, "ports": tcp(json!(["metrics", 8080, 15481, 15090]))}),
    ];
    assert_eq!(rendered.egress()[1..], wanted);
}

#[test]
#[ignore = "needs helm: run make test"]
fn without_direct_reading_the_network_policy_admits_the_named_ports_for_stacks() {
    let rendered = Rendered::with(json!({
        "networkPolicy": {"enabled": true, "targets": {"ports": [52323]}},
        "direct": {"enabled": false},
        "sources": {"default": {"url": "http://prometheus"}},
    }));
    let wanted = json!({"to": [{"namespaceSelector": {}}], "ports": tcp(json!([52323]))});
    assert_eq!(rendered.egress()[1..], [wanted]);
}
