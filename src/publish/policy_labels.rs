//! The labels of a policy that the admin has chosen to pass to its metrics.

use std::collections::BTreeMap;

/// Label names that already have a meaning to the operator, to Prometheus or to an alert. The alert
/// rules drop some of these labels, and with `honor_labels` a policy could overwrite the others.
const RESERVED: &str = "action alertname alertstate blocked_by_namespace blocked_by_policy cause \
    scaling_limit stuck_pod cluster container endpoint instance job kind \
    kubernetes_node kubernetes_pod_name le mode namespace node pod pod_template_hash policy \
    prometheus prometheus_replica quantile reason route service severity signal target verdict";

/// Each chosen key, with its name in Prometheus.
#[derive(Default)]
pub struct PolicyLabels(Vec<(String, String)>);

impl PolicyLabels {
    /// Gives each key a Prometheus name. If several keys would get the same name, the first keeps
    /// the name and the others get the suffixes `_2`, `_3` and so on.
    pub fn new(keys: Vec<String>) -> Self {
        let mut chosen: Vec<(String, String)> = Vec::new();
        for key in keys {
            if chosen.iter().any(|(known, _)| *known == key) {
                continue;
            }
            let plain = sanitised(&key);
            let (mut name, mut number) = (plain.clone(), 1);
            while chosen.iter().any(|(_, taken)| *taken == name) {
                number += 1;
                name = format!("{plain}_{number}");
            }
            chosen.push((key, name));
        }
        Self(chosen)
    }

    /// Gives the Prometheus name and the value of each chosen label that a policy has. Kubernetes
    /// allows no character in a value that would need escaping.
    pub fn pick(&self, labels: &BTreeMap<String, String>) -> Vec<(String, String)> {
        let pick = |(key, name): &(String, String)| Some((name.clone(), labels.get(key)?.clone()));
        self.0.iter().filter_map(pick).collect()
    }
}

fn sanitised(key: &str) -> String {
    let name = key.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_free = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !RESERVED.split(' ').any(|reserved| reserved == name);
    if is_free {
        name
    } else {
        format!("label_{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_alert_drops_a_chosen_label() {
        let alerts = include_str!("../../charts/unstarve/files/alerts.yaml");
        let lists: Vec<_> = alerts.split("without (").skip(1).collect();
        assert!(!lists.is_empty());
        for list in lists {
            for dropped in list.split_once(')').unwrap().0.split(", ") {
                assert_ne!(sanitised(dropped), dropped);
            }
        }
    }

    #[test]
    fn every_key_gets_a_valid_name_of_its_own() {
        let wanted = [
            ("team", "team"),
            ("example.com/on-call", "example_com_on_call"),
            ("example.com/on.call", "example_com_on_call_2"),
            ("namespace", "label_namespace"),
            ("label_namespace", "label_namespace_2"),
            ("severity", "label_severity"),
            ("24x7", "label_24x7"),
            ("__name__", "label___name__"),
        ];
        let keys = wanted.iter().map(|(key, _)| key.to_string());
        let chosen = PolicyLabels::new(
            keys.clone()
                .chain(["team", "unset"].map(Into::into))
                .collect(),
        );
        let mut labels: BTreeMap<_, _> = keys.map(|key| (key.clone(), key)).collect();
        labels.insert("other".into(), "not chosen".into());
        let wanted = wanted.map(|(key, name)| (name.to_owned(), key.to_owned()));
        assert_eq!(chosen.pick(&labels), wanted);
    }
}
