//! Traefik's version and settings, as its pods show them.
//!
//! Traefik drops a route whose Middleware it cannot resolve, so these are needed before any write.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;
use kube::{
    ResourceExt,
    core::{DynamicObject, SelectorExt},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::objects::INGRESS_ROUTE;
use crate::{
    cluster::{Kind, selector},
    ingress::{
        context::Context,
        json,
        layout::MANAGED_BY,
        pruning::kind,
        routes::{self, GRPC_ROUTE, HTTP_ROUTE, INGRESS, Route, is_gateway_route},
    },
    metrics::ProxyPods,
    policy::{Problem, Reason, marks::FIELD_MANAGER},
};

const USUAL_NAMESPACES: [&str; 2] = ["traefik", "kube-system"];
const CHART_SELECTOR: &str = "app.kubernetes.io/name=traefik";

const POD: Kind = Kind {
    prune: |pod| {
        let instance = Instance::of(pod);
        pod.metadata.managed_fields = None;
        pod.metadata.annotations = None;
        pod.data = json!({"spec": instance});
    },
    ..kind("", "v1", "Pod", "pods")
};

/// What all of the pods that serve a route have in common. `None` where one of them does not show it.
pub struct Installation {
    pub has_service_middlewares: Option<bool>,
    pub safe_naming: Option<bool>,
    /// Whether they all show that a reference may not lead to another namespace.
    pub confines_references: bool,
    /// The classes of Ingress that its provider for ingress-nginx reads.
    nginx_classes: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Instance {
    /// Major and minor.
    version: Option<(u32, u32)>,
    /// Those of its Kubernetes providers, by name in lower case. Empty if they are in a file.
    options: BTreeMap<String, String>,
}

impl Installation {
    /// Fails if a reference to the operator's Middleware would break one of `routes`.
    pub fn serving(routes: &[Route], pods: &ProxyPods, context: &Context) -> Result<Self, Problem> {
        let selector = pods.selector().unwrap_or(CHART_SELECTOR);
        let named = pods.namespace();
        let (mut instances, mut nginx_classes) = (Vec::new(), Vec::new());
        for namespace in named.map_or(USUAL_NAMESPACES.into(), |named| vec![named]) {
            let pods = match context.objects.selected(&POD, namespace, selector) {
                Err(problem) if problem.reason.is_transient() => return Err(problem),
                pods => pods.unwrap_or_default(),
            };
            for pod in pods {
                let Some(instance) = json::spec::<Option<Instance>>(&pod)? else {
                    continue;
                };
                nginx_classes.extend(instance.nginx_class(context.namespace()));
                let served = routes
                    .iter()
                    .filter(|route| instance.serves(&route.kind, context.namespace()));
                let served: Vec<_> = served.collect();
                if let Some(cause) = served
                    .iter()
                    .find_map(|it| instance.obstacle(&it.kind, context.namespace()))
                {
                    let message = format!(
                        "a limit would break the route, because Traefik in namespace {namespace} {cause}"
                    );
                    return Err(Problem::new(Reason::RouteUnsuitable, message));
                }
                instances.extend((!served.is_empty()).then_some(instance));
            }
        }
        let service_middlewares = instances.iter().map(|it| Some(it.version? >= (3, 7)));
        let namings: Vec<_> = instances.iter().map(Instance::safe_naming).collect();
        let is_annotated = routes
            .iter()
            .any(|it| it.kind != INGRESS_ROUTE && !is_gateway_route(&it.kind));
        if is_annotated && namings.contains(&Some(true)) && namings.contains(&Some(false)) {
            let message = "some of Traefik's pods have safeNaming and some have not, and no reference suits \
                           both: finish its rollout, or narrow providers.traefik.pods";
            return Err(Problem::new(Reason::RouteUnsuitable, message));
        }
        let installation = Self {
            // One old pod settles it, whatever the others are.
            has_service_middlewares: service_middlewares
                .min_by_key(|has| (*has != Some(false), *has))
                .flatten(),
            safe_naming: namings.into_iter().min().flatten(),
            confines_references: !instances.is_empty()
                && instances.iter().all(Instance::confines_references),
            nginx_classes,
        };
        let mut ingresses = routes.iter().filter(|it| it.kind == INGRESS);
        if let Some(ingress) = ingresses.find(|it| installation.reads_as_nginx(&it.object)) {
            let message = format!(
                "Traefik reads Ingress {} with its kubernetesIngressNGINX provider, which takes no \
                 Middleware: give it Traefik's own class, or remove rateLimit",
                ingress.object.name_any()
            );
            return Err(Problem::new(Reason::RouteUnsuitable, message));
        }
        Ok(installation)
    }

    pub fn reads_as_nginx(&self, ingress: &DynamicObject) -> bool {
        routes::class(ingress).is_some_and(|class| self.nginx_classes.iter().any(|it| it == class))
    }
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
        let is_traefik = |it: &&Container| {
            it.image
                .as_ref()
                .is_some_and(|image| image_name(image).0.ends_with("traefik"))
        };
        let mut containers = containers.iter();
        let traefik = containers.clone().find(is_traefik);
        let container = traefik
            .or(containers.clone().find(|it| Some(&it.name) == default))
            .or(containers.next())?;
        Some(Self {
            // Another image, such as Traefik Hub's, has version numbers of its own.
            version: traefik.and_then(|it| version(image_name(it.image.as_ref()?).1)),
            options: options(container),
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

    /// As far as it shows, whether that provider of Traefik's is on and watches `namespace`.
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

    fn serves(&self, route: &Kind, namespace: &str) -> bool {
        self.watches(provider_of(route), namespace)
    }

    fn nginx_class(&self, namespace: &str) -> Option<String> {
        const PROVIDER: &str = "kubernetesingressnginx";
        let is_on = !self.options.is_empty()
            && self.watches(PROVIDER, namespace)
            && self.lists(PROVIDER, "watchnamespace", namespace);
        let class = self.option(PROVIDER, "ingressclass").unwrap_or("nginx");
        is_on.then(|| class.into())
    }

    fn confines_references(&self) -> bool {
        let allowed = self.option("kubernetescrd", "allowcrossnamespace");
        !self.options.is_empty() && !allowed.is_some_and(is_true)
    }

    fn safe_naming(&self) -> Option<bool> {
        let stated = self
            .option("kubernetescrd", "safenaming")
            .is_some_and(is_true);
        (!self.options.is_empty()).then_some(stated)
    }

    fn obstacle(&self, route: &Kind, namespace: &str) -> Option<String> {
        let labels = [(MANAGED_BY.to_owned(), FIELD_MANAGER.to_owned())].into();
        let filter = self.option("kubernetescrd", "labelselector");
        let filter =
            filter.filter(|text| !selector::parse(text).is_some_and(|it| it.matches(&labels)));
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
        } else {
            None
        }
    }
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

/// The last part of the repository, and the tag.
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
    if flags.is_empty() {
        flags.extend(container.env.iter().flatten().filter_map(|variable| {
            let name = variable.name.strip_prefix("TRAEFIK_")?.replace('_', ".");
            Some((name.to_lowercase(), vec![variable.value.as_deref()?]))
        }));
    }
    let has_file = flags.contains_key("configfile");
    let is_kept = |name: &str| {
        let (_, option) = name.rsplit_once('.').unwrap_or_default();
        name.starts_with("providers.kubernetes") && option != "token" && !has_file
    };
    let kept = flags.into_iter().filter(|(name, _)| is_kept(name));
    kept.map(|(name, values)| (name, values.join(",")))
        .collect()
}
