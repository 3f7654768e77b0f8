//! The dependencies that are found in a workload's settings.

use super::super::dependencies::{self, ConfigMaps};
use super::*;

/// The suggestion for `web`, beside `stock`, which gets a policy too, `money/tax`, which has one, and
/// `db`, which can have none.
fn suggest_web(mut container: Value) -> Suggestion {
    let ports = json!([{"name": "http", "containerPort": 80}]);
    container["ports"] = ports.clone();
    let target = json!({"targetRef": {"kind": "Deployment", "name": "tax"}});
    let mut of_money = [
        deployment("tax", json!({})),
        service("tax", "tax"),
        object("StarvationPolicy", "taxes", target),
    ];
    for object in &mut of_money {
        object["metadata"]["namespace"] = json!("money");
    }
    let mut inventory = Inventory::default();
    inventory.extend(of_money);
    for (name, container) in [
        ("web", container),
        ("stock", json!({"ports": ports})),
        ("db", json!({})),
    ] {
        inventory.extend([deployment(name, container), service(name, name)]);
    }
    let data = [
        ("file", "upstream: http://stock/?key=hunter2"),
        ("other", "stock"),
    ];
    let data = data.map(|(key, value)| (key.to_owned(), value.to_owned()));
    let config_maps = ConfigMaps([(("shop".into(), "settings".into()), data.into())].into());

    let (mut candidates, _) = candidate::find(&inventory, &ProxySettings::default(), true);
    dependencies::find(&mut candidates, &inventory, &config_maps, true);
    let web = candidates
        .iter()
        .find(|found| found.workload.name() == "web");
    web.unwrap().suggest(&inventory, true).unwrap()
}

#[test]
fn a_service_that_the_settings_name_as_a_host_is_a_dependency_and_no_setting_is_printed() {
    let variable = |name: &str, value: &str| json!({"env": [{"name": name, "value": value}]});
    let key = |key: &str| json!({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": key}}}]});
    let (stock, none) = (json!([{"name": "stock"}]), Value::Null);
    for (container, expected) in [
        (variable("A", "http://stock/items?key=hunter2"), &stock),
        (variable("A", "https://me:hunter2@stock.shop:8443"), &stock),
        (
            variable("A", "hunter2,stock.shop.svc.cluster.local."),
            &stock,
        ),
        (variable("STOCK_HOST", "stock"), &stock),
        (
            json!({"args": ["--key=hunter2", "--upstream", "stock:80"]}),
            &stock,
        ),
        (json!({"args": ["--stock-host=stock"]}), &stock),
        (
            json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}),
            &stock,
        ),
        (key("file"), &stock),
        (
            variable("A", "http://tax.money"),
            &json!([{"name": "taxes", "namespace": "money"}]),
        ),
        (key("other"), &none),
        (
            json!({"envFrom": [{"secretRef": {"name": "settings"}}]}),
            &none,
        ),
        (
            variable("DATABASE_URL", "postgres://stock:hunter2@db/stock"),
            &none,
        ),
        (variable("QUEUE", "stock"), &none),
        (variable("IMAGE", "stock:1"), &none),
        (
            variable("A", "http://stock.example.com http://old-stock http://tax"),
            &none,
        ),
        (variable("SELF_URL", "http://web"), &none),
    ] {
        let suggestion = suggest_web(container.clone());
        assert_eq!(
            &suggestion.object["spec"]["dependsOn"], expected,
            "{container}"
        );
        assert!(!suggestion.yaml.contains("hunter2") && !suggestion.yaml.contains("://"));
    }
}
