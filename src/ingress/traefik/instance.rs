//! One Traefik's version and settings, as its pod shows them.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::Container, jiff::SignedDuration};
use kube::{
    ResourceExt,
    core::{DynamicObject, SelectorExt},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{discovery::DEFAULT_CLASS, objects::INGRESS_ROUTE};
use crate::{
    cluster::{Kind, selector},
    ingress::{
        delay::LONGEST_DELAY,
        layout::MANAGED_BY,
        pruning::kind,
        routes::{self, GRPC_ROUTE, HTTP_ROUTE, INGRESS, Route, SERVICE, is_gateway_route},
    },
    policy::{Seconds, marks::FIELD_MANAGER},
};

const THROTTLE_OPTION: &str = "providers.providersthrottleduration";
/// Starts a value that the kubelet fills in from elsewhere.
const UNRESOLVED: &str = "$(";
/// The value of `THROTTLE_OPTION` unless it is set.
const DEFAULT_THROTTLE: Seconds = 2.0;

/// The cache keeps only the [`Instance`], in place of the pod's spec.
pub const POD: Kind = Kind {
    prune: |pod| {
        let instance = Instance::of(pod);
        pod.metadata.managed_fields = None;
        pod.metadata.annotations = None;
        pod.data = json!({"spec": instance});
    },
    ..kind("", "v1", "Pod", "pods")
};

#[derive(Default, Serialize, Deserialize)]
pub struct Instance {
    /// The major and the minor version.
    pub version: Option<(u32, u32)>,
    pub has_traefiks_image: bool,
    pub service_account: String,
    /// The options of Traefik's Kubernetes providers, by name in lower case. Empty if the pod does
    /// not show them.
    options: BTreeMap<String, String>,
}

impl Instance {
    /// `None` for a pod that has ended.
    fn of(pod: &DynamicObject) -> Option<Self> {
        if matches!(
            pod.data["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        ) {
            return None;
        }
        let containers = Vec::<Container>::deserialize(&pod.data["spec"]["containers"]).ok()?;
        let default = pod
            .annotations()
            .get("kubectl.kubernetes.io/default-container");
        let is_traefik = |container: &&Container| {
            container
                .image
                .as_ref()
                .is_some_and(|image| image_name(image).0.ends_with("traefik"))
        };
        let mut images = containers
            .iter()
            .filter_map(|container| container.image.as_ref());
        let containers_name_traefik = images.any(|image| image_name(image).0.contains("traefik"));
        let mut containers = containers.iter();
        let traefik = containers.clone().find(is_traefik);
        let container = traefik
            .or(containers
                .clone()
                .find(|container| Some(&container.name) == default))
            .or(containers.next())?;
        let service_account = pod.data["spec"]["serviceAccountName"].as_str();
        Some(Self {
            // Another image, such as Traefik Hub's, has version numbers of its own.
            version: traefik.and_then(|traefik| version(image_name(traefik.image.as_ref()?).1)),
            options: options(container),
            has_traefiks_image: containers_name_traefik,
            service_account: service_account.unwrap_or("default").to_owned(),
        })
    }

    fn option(&self, provider: &str, name: &str) -> Option<&str> {
        let value = self.options.get(&format!("providers.{provider}.{name}"));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    fn lists(&self, provider: &str, name: &str, namespace: &str) -> bool {
        let list = self.option(provider, name);
        list.is_none_or(|list| list.split(',').any(|listed| listed.trim() == namespace))
    }

    /// Whether that provider of Traefik's is on and watches `namespace`. True if the pod does not
    /// show its settings.
    fn watches(&self, provider: &str, namespace: &str) -> bool {
        let switch = format!("providers.{provider}");
        let is_on = match self.options.get(&switch) {
            Some(value) => is_true(value),
            None => self
                .options
                .keys()
                .any(|key| key.starts_with(&format!("{switch}."))),
        };
        self.options.is_empty() || (is_on && self.lists(provider, "namespaces", namespace))
    }

    /// False only if the settings show that this Traefik ignores `route`.
    pub fn may_serve(&self, Route { kind, object }: &Route) -> bool {
        let provider = provider_of(kind);
        if !self.watches(provider, &object.namespace().unwrap_or_default()) {
            return false;
        }
        // The Gateway provider's selector is for GatewayClasses, and a Service has no class.
        if self.options.is_empty() || *kind == SERVICE || is_gateway_route(kind) {
            return true;
        }
        let filter = self
            .option(provider, "labelselector")
            .and_then(selector::parse);
        // An IngressClass of any name may belong to Traefik.
        let may_own_class = *kind == INGRESS
            && routes::has_class_name(object)
            && self.option(provider, "ingressclass").is_none();
        filter.is_none_or(|filter| filter.matches(object.labels()))
            && (may_own_class || self.answers_to(kind, routes::class(object)))
    }

    /// Whether the settings alone show that objects of that class are this Traefik's.
    pub fn answers_to(&self, route: &Kind, class: Option<&str>) -> bool {
        match self.option(provider_of(route), "ingressclass") {
            Some(own) => class == Some(own),
            None => class.is_none_or(|class| class.is_empty() || class == DEFAULT_CLASS),
        }
    }

    pub fn nginx_class(&self, namespace: &str) -> Option<String> {
        const PROVIDER: &str = "kubernetesingressnginx";
        let is_on = !self.options.is_empty()
            && self.watches(PROVIDER, namespace)
            && self.lists(PROVIDER, "watchnamespace", namespace);
        let class = self.option(PROVIDER, "ingressclass").unwrap_or("nginx");
        is_on.then(|| class.into())
    }

    pub fn allows_cross_namespace(&self) -> bool {
        self.option("kubernetescrd", "allowcrossnamespace")
            .is_some_and(is_true)
    }

    /// `None` if the pod does not show its settings.
    pub fn safe_naming(&self) -> Option<bool> {
        let stated = self
            .option("kubernetescrd", "safenaming")
            .is_some_and(is_true);
        (!self.options.is_empty()).then_some(stated)
    }

    /// How long this Traefik may hold a change back. It is infinite if a duration cannot be read.
    pub fn delay(&self) -> Seconds {
        let options = self.options.iter();
        let of_providers = options.filter(|(name, _)| name.ends_with(".throttleduration"));
        let longest = of_providers
            .map(|(_, text)| seconds(text))
            .fold(0.0, f64::max);
        let shared = self.options.get(THROTTLE_OPTION);
        longest + shared.map_or(DEFAULT_THROTTLE, |text| seconds(text))
    }

    /// Why this Traefik would drop a route of that kind which refers to the operator's Middleware.
    pub fn obstacle(&self, route: &Kind, namespace: &str) -> Option<String> {
        let labels = [(MANAGED_BY.to_owned(), FIELD_MANAGER.to_owned())].into();
        let filter = self.option("kubernetescrd", "labelselector");
        let filter = filter.filter(|text| {
            !selector::parse(text).is_some_and(|selector| selector.matches(&labels))
        });
        let oldest = if *route == GRPC_ROUTE {
            (3, 2)
        } else if *route == HTTP_ROUTE {
            (3, 0)
        } else {
            (2, 10)
        };
        if self.version.is_some_and(|version| version < oldest) {
            Some(format!(
                "is older than {}.{}: upgrade it",
                oldest.0, oldest.1
            ))
        } else if !self.watches("kubernetescrd", namespace) {
            Some(format!(
                "reads no Middlewares in {namespace}: turn on its kubernetesCRD provider there"
            ))
        } else if let Some(filter) = filter {
            Some(format!(
                "reads only Middlewares that match {filter:.200}: let its labelSelector match {MANAGED_BY}={FIELD_MANAGER}"
            ))
        } else if provider_of(route) == "kubernetesingress"
            && !self.lists("kubernetesingress", "crossprovidernamespaces", namespace)
        {
            Some(format!(
                "lets no Ingress in {namespace} refer to a Middleware: add it to crossProviderNamespaces"
            ))
        } else if self.delay() > LONGEST_DELAY {
            Some(format!(
                "may hold a new Middleware back for more than {LONGEST_DELAY} s: lower its \
                 providersThrottleDuration and throttleDuration"
            ))
        } else {
            None
        }
    }
}

/// Reads a duration as Traefik does: in Go's notation, or as a number of seconds.
fn seconds(text: &str) -> Seconds {
    let with_units = || Some(text.parse::<SignedDuration>().ok()?.as_secs_f64());
    let plain = text.parse::<u32>().ok().map(f64::from);
    plain.or_else(with_units).unwrap_or(f64::INFINITY)
}

fn provider_of(route: &Kind) -> &'static str {
    if *route == INGRESS_ROUTE {
        "kubernetescrd"
    } else if is_gateway_route(route) {
        "kubernetesgateway"
    } else {
        "kubernetesingress"
    }
}

fn is_true(value: &str) -> bool {
    ["true", "t", "1"].contains(&value.to_lowercase().as_str())
}

/// Splits an image into the last part of its repository, and its tag.
fn image_name(image: &str) -> (&str, &str) {
    let tagged = image.split('@').next().unwrap_or_default();
    let last = tagged.rsplit('/').next().unwrap_or_default();
    last.split_once(':').unwrap_or((last, ""))
}

fn version(tag: &str) -> Option<(u32, u32)> {
    let mut numbers = tag
        .trim_start_matches('v')
        .split(['.', '-'])
        .map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// Traefik takes its settings from one place only: a file, else flags, else the environment.
/// The result is empty unless the pod's spec shows all of the providers' settings.
fn options(container: &Container) -> BTreeMap<String, String> {
    let words = container.command.iter().chain(&container.args).flatten();
    let (mut words, mut flags) = (words.peekable(), BTreeMap::new());
    while let Some(word) = words.next() {
        let Some(flag) = word
            .strip_prefix('-')
            .map(|flag| flag.trim_start_matches('-'))
        else {
            continue;
        };
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            (
                flag,
                words
                    .next_if(|next| !next.starts_with('-'))
                    .map_or("true", String::as_str),
            )
        });
        // A list may be given one element at a time.
        let values = flags.entry(name.to_lowercase()).or_insert_with(Vec::new);
        values.push(value);
    }
    if flags.is_empty() && container.env_from.as_ref().is_none_or(Vec::is_empty) {
        flags.extend(container.env.iter().flatten().filter_map(|variable| {
            let name = variable.name.strip_prefix("TRAEFIK_")?.replace('_', ".");
            Some((
                name.to_lowercase(),
                vec![variable.value.as_deref().unwrap_or(UNRESOLVED)],
            ))
        }));
    }
    let has_file = flags.contains_key("configfile");
    let is_kept = |name: &str| {
        let (_, option) = name.rsplit_once('.').unwrap_or_default();
        (name.starts_with("providers.kubernetes") && option != "token") || name == THROTTLE_OPTION
    };
    let kept = flags.into_iter().filter(|(name, _)| is_kept(name));
    let options: BTreeMap<_, _> = kept
        .map(|(name, values)| (name, values.join(",")))
        .collect();
    match has_file || options.values().any(|value| value.contains(UNRESOLVED)) {
        true => BTreeMap::new(),
        false => options,
    }
}
