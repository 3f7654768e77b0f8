//! The Traefiks of a cluster, and whether all that serve a route would load the operator's Middleware.
//!
//! Traefik drops a route whose Middleware it cannot resolve. A broader route then takes the
//! requests, without the dropped route's authentication. So a route gets a reference only on
//! evidence.

use std::collections::BTreeSet;

use kube::{ResourceExt, core::DynamicObject};

use super::{
    gateways,
    instance::{Instance, POD},
    settings::Traefik,
    trust,
};
use crate::{
    cluster::Objects,
    ingress::{
        context::Context,
        delay::USUAL_DELAY,
        json,
        routes::{self, INGRESS, Route, is_gateway_route},
    },
    metrics::ProxyPods,
    policy::{Problem, Reason, Seconds},
};

const USUAL_NAMESPACES: [&str; 2] = ["traefik", "kube-system"];
const CHART_SELECTOR: &str = "app.kubernetes.io/name=traefik";
/// Finds every Traefik that was installed from the official chart or from RKE2's.
const ANY_TRAEFIK: &str = "app.kubernetes.io/name in (traefik,rke2-traefik)";
const ALL_NAMESPACES: &str = "";

pub struct Installation<'a> {
    settings: &'a Traefik,
    objects: &'a dyn Objects,
    namespace: &'a str,
    proxies: Vec<Proxy>,
    /// The operator may not look for further Traefiks, and the admin has not listed them.
    may_lack_proxies: bool,
}

struct Proxy {
    namespace: String,
    instance: Instance,
    /// Whether the pod runs where a setting or an IngressClass says that Traefik does. Any other
    /// pod can forbid a reference if it has rights in the policy's namespace, but cannot allow one.
    is_trusted: bool,
}

/// The namespaces and label selectors under which Traefik's pods are looked for. `own` are the
/// namespaces of the main Traefik.
fn searches<'a>(settings: &'a Traefik, own: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let selector = settings.pods.as_ref().and_then(ProxyPods::selector);
    let mut searches = Vec::new();
    for &namespace in own {
        searches.push((namespace, selector.unwrap_or(CHART_SELECTOR)));
        searches.extend(selector.map(|_| (namespace, ANY_TRAEFIK)));
    }
    match &settings.other_namespaces {
        Some(others) => searches.extend(others.iter().map(|other| (&**other, ANY_TRAEFIK))),
        None => searches.push((ALL_NAMESPACES, ANY_TRAEFIK)),
    }
    searches
}

impl<'a> Installation<'a> {
    pub fn find(settings: &'a Traefik, context: &'a Context) -> Result<Self, Problem> {
        let named = settings.pods.as_ref().and_then(ProxyPods::namespace);
        let own = named.map_or(USUAL_NAMESPACES.into(), |named| vec![named]);
        // A lookup starts its watch, so all lookups are made before any failure is returned.
        let results: Vec<_> = (searches(settings, &own).into_iter())
            .map(|(scope, selector)| (scope, context.objects.selected(&POD, scope, selector)))
            .collect();

        let (mut proxies, mut seen, mut may_lack_proxies) = (Vec::new(), BTreeSet::new(), false);
        for (scope, result) in results {
            let is_optional = scope == ALL_NAMESPACES || own.contains(&scope);
            let pods = match result {
                Ok(pods) => pods,
                Err(problem) if problem.reason.is_transient() || !is_optional => {
                    return Err(problem);
                }
                Err(_) => {
                    may_lack_proxies |= scope == ALL_NAMESPACES;
                    continue;
                }
            };
            let is_listed = |name: &str| {
                settings
                    .other_namespaces
                    .iter()
                    .flatten()
                    .any(|other| other == name)
            };
            let is_trusted = match scope {
                ALL_NAMESPACES => false,
                _ if pods.is_empty() || named == Some(scope) || is_listed(scope) => true,
                usual => match trust::check_namespace(context.objects, usual) {
                    Err(problem) if problem.reason.is_transient() => return Err(problem),
                    checked => checked.is_ok(),
                },
            };
            for pod in pods {
                let namespace = pod.namespace().unwrap_or_default();
                if seen.insert((namespace.clone(), pod.name_any()))
                    && let Some(instance) = json::spec::<Option<Instance>>(&pod)?
                    && (scope != ALL_NAMESPACES || instance.has_traefiks_image)
                    && (is_trusted
                        || trust::may_have_rights(
                            context.objects,
                            &namespace,
                            &instance.service_account,
                            context.namespace(),
                        )?)
                {
                    proxies.push(Proxy {
                        namespace,
                        instance,
                        is_trusted,
                    });
                }
            }
        }
        Ok(Self {
            settings,
            objects: context.objects,
            namespace: context.namespace(),
            proxies,
            may_lack_proxies,
        })
    }

    fn serving(&self, routes: &[&Route]) -> Vec<&Proxy> {
        let serves_any =
            |proxy: &&Proxy| routes.iter().any(|route| proxy.instance.may_serve(route));
        self.proxies.iter().filter(serves_any).collect()
    }

    /// Fails unless every proxy that serves `route` is known to load the operator's Middleware.
    /// `neighbours` are all of the objects through which the policy's traffic comes.
    pub fn check(&self, route: &Route, neighbours: &[Route]) -> Result<(), Problem> {
        let cause = match self.obstacle(route, neighbours) {
            None if is_gateway_route(&route.kind) => {
                gateways::obstacle_among_several(self.objects, &route.object)?
            }
            cause => cause,
        };
        let Some(cause) = cause else {
            return Ok(());
        };
        let (kind, name) = (route.kind.kind, route.object.name_any());
        let message = format!("{kind} {name} gets no limit, because {cause}");
        Err(Problem::new(Reason::RouteUnsuitable, message))
    }

    fn obstacle(&self, route: &Route, neighbours: &[Route]) -> Option<String> {
        if route.kind == INGRESS && self.reads_as_nginx(&route.object) {
            let cause = "Traefik reads it with its kubernetesIngressNGINX provider, which takes no \
                         Middleware: give it Traefik's own class, or remove rateLimit";
            return Some(cause.into());
        }
        let serving = self.serving(&[route]);
        let in_a_proxy = serving.iter().find_map(|proxy| {
            let cause = (proxy.instance.obstacle(&route.kind, self.namespace))
                .or_else(|| self.doubt_about_naming(&proxy.instance))?;
            Some(format!("Traefik in namespace {} {cause}", proxy.namespace))
        });
        in_a_proxy
            .or_else(|| self.doubt_about_proxies(route, neighbours, &serving))
            .or_else(|| {
                let has_safe_naming = self.safe_naming(&[route]) == Some(true);
                is_gateway_route(&route.kind)
                    .then(|| gateways::obstacle(&route.object, has_safe_naming))?
            })
    }

    fn doubt_about_naming(&self, instance: &Instance) -> Option<String> {
        match (instance.safe_naming(), self.settings.safe_naming) {
            (None, None) => Some(
                "does not show its settings in its pod's arguments: set providers.traefik.safeNaming \
                 if it reads every Middleware"
                    .into(),
            ),
            (Some(shown), Some(stated)) if shown != stated => Some(format!(
                "runs with safeNaming={shown}: correct or remove providers.traefik.safeNaming"
            )),
            _ => None,
        }
    }

    /// Why some Traefik that cannot be seen may serve `route`. By setting `safeNaming`, the admin
    /// states that every such Traefik loads the Middleware.
    fn doubt_about_proxies(
        &self,
        route: &Route,
        neighbours: &[Route],
        serving: &[&Proxy],
    ) -> Option<String> {
        if self.settings.safe_naming.is_some() {
            return None;
        }
        let mut trusted = serving.iter().filter(|proxy| proxy.is_trusted).peekable();
        if trusted.peek().is_none() {
            let has_any_trusted = self.proxies.iter().any(|proxy| proxy.is_trusted);
            return Some(match (serving.first(), has_any_trusted) {
                (Some(Proxy { namespace, .. }), false) => format!(
                    "Traefik's pods are not where they are expected: if those in {namespace} are \
                     Traefik's, set providers.traefik.pods.namespace to {namespace}"
                ),
                (Some(Proxy { namespace, .. }), true) => format!(
                    "only pods in {namespace} serve it: if they are Traefik's, add {namespace} to \
                     providers.traefik.otherNamespaces"
                ),
                (None, false) => "no pod of Traefik is seen: set providers.traefik.pods, or set \
                     providers.traefik.safeNaming for a Traefik outside the cluster"
                    .into(),
                (None, true) => {
                    "no known Traefik serves it: compare it with Traefik's namespaces, \
                     ingressClass and labelSelector, or set providers.traefik.otherNamespaces"
                        .into()
                }
            });
        }
        // Several classes mean several proxies, and Traefik's arguments seldom name its own class.
        let class = routes::class(&route.object);
        let mut alike = neighbours.iter().filter(|other| other.kind == route.kind);
        let is_in_doubt = self.may_lack_proxies
            && alike.any(|other| routes::class(&other.object) != class)
            && !trusted.any(|proxy| proxy.instance.answers_to(&route.kind, class));
        is_in_doubt.then(|| {
            "its class may be that of a Traefik that the operator has no right to see: list the namespaces \
             of any further Traefiks in providers.traefik.otherNamespaces, or set it to []"
                .into()
        })
    }

    /// Whether the proxies that serve `routes` have `safeNaming`. `None` if they disagree, or if
    /// nothing shows the setting.
    pub fn safe_naming(&self, routes: &[&Route]) -> Option<bool> {
        let serving = self.serving(routes).into_iter();
        let shown = serving.filter_map(|proxy| proxy.instance.safe_naming());
        let mut namings = shown.chain(self.settings.safe_naming);
        let first = namings.next()?;
        namings.all(|other| other == first).then_some(first)
    }

    /// Whether a Service can carry a Middleware in all proxies that serve `routes`.
    pub fn has_service_middlewares(&self, routes: &[&Route]) -> Option<bool> {
        let serving = self.serving(routes).into_iter();
        let each = serving.map(|proxy| Some(proxy.instance.version? >= (3, 7)));
        // One old pod makes the answer false, even if another pod's version is unknown.
        each.min_by_key(|has| (*has != Some(false), *has)).flatten()
    }

    /// How long the slowest of the proxies that serve `routes` may hold a change back.
    pub fn delay(&self, routes: &[&Route]) -> Seconds {
        let serving = self.serving(routes).into_iter();
        serving
            .map(|proxy| proxy.instance.delay())
            .fold(USUAL_DELAY, f64::max)
    }

    /// Whether the admin lets Traefik's own kinds refer to other namespaces.
    pub fn allows_cross_namespace(&self, route: &Route) -> bool {
        let mut serving = self.serving(&[route]).into_iter();
        self.settings.allow_cross_namespace.unwrap_or_else(|| {
            serving.any(|proxy| proxy.is_trusted && proxy.instance.allows_cross_namespace())
        })
    }

    pub fn reads_as_nginx(&self, ingress: &DynamicObject) -> bool {
        let proxies = self.proxies.iter();
        let mut classes = proxies.filter_map(|proxy| proxy.instance.nginx_class(self.namespace));
        classes.any(|class| routes::class(ingress) == Some(&class))
    }
}
