//! A pod that only looks like Traefik can neither allow a limit nor forbid one.

use super::{
    safe_references::{assert_limits, assert_only_scales},
    *,
};

/// Runs a pod with Traefik's image, under the service account `edge`.
fn run_in(world: &mut World, namespace: &str, args: &[&str]) {
    let container = json!({"name": "traefik", "image": "traefik:v3.7.1", "args": args});
    let spec = json!({"serviceAccountName": "edge", "containers": [container]});
    let metadata = json!({"namespace": namespace, "name": "traefik"});
    world.apply(&json!({"kind": "Pod", "metadata": metadata, "spec": spec}).to_string());
}

#[test]
fn the_namespace_traefik_is_trusted_only_if_an_ingress_class_shows_traefik_there() {
    const TRAEFIK: &str = "traefik.io/ingress-controller";
    let helm = |namespace| format!("annotations: {{meta.helm.sh/release-namespace: {namespace}}}");
    const NGINX: &str = "k8s.io/ingress-nginx";
    let rendered = || "annotations: {}".to_owned();
    // `bound` is the namespace of the service account that has a ClusterRoleBinding.
    for (namespace, controller, evidence, bound, is_trusted) in [
        ("traefik", TRAEFIK, helm("traefik"), "edge", true),
        ("traefik", TRAEFIK, rendered(), "traefik", true),
        ("traefik", TRAEFIK, helm("edge"), "traefik", false),
        ("traefik", TRAEFIK, rendered(), "traefik-edge", false),
        ("traefik", NGINX, helm("traefik"), "traefik", false),
        ("kube-system", NGINX, helm("edge"), "edge", true),
    ] {
        let mut world = World::new(&spec("Ingress"), ROUTES);
        let args = ["--providers.kubernetescrd", "--providers.kubernetesingress"];
        run_in(&mut world, namespace, &args);
        world.apply(&format!(
            "{{kind: IngressClass, metadata: {{namespace: '', name: web, {evidence}}},
              spec: {{controller: {controller}}}}}"
        ));
        world.apply(&format!(
            "{{kind: ClusterRoleBinding, metadata: {{namespace: '', name: edge}},
              subjects: [{{kind: ServiceAccount, namespace: {bound}, name: edge}}]}}"
        ));
        if !is_trusted {
            assert_only_scales(&mut world, "set providers.traefik.pods");
            world.configure("traefik: {pods: {namespace: traefik}}");
        }
        assert_limits(&mut world);
    }
}

#[test]
fn a_traefik_without_an_ingress_class_can_still_forbid_a_reference() {
    let mut world = world("Ingress");
    run(
        &mut world,
        "traefik:v3.7.1",
        "--providers.kubernetescrd.labelSelector=team=a",
    );
    world.store.unlistable = Some(("IngressClass", Reason::Forbidden));
    world.configure("traefik: {safeNaming: false, otherNamespaces: []}");
    assert_only_scales(&mut world, "labelSelector");
}

#[test]
fn a_pod_elsewhere_forbids_a_reference_only_if_it_may_have_rights_in_the_policys_namespace() {
    const ACCOUNT: &str = "{kind: ServiceAccount, namespace: tenant, name: edge}";
    const CLUSTER: &str = "kind: ClusterRoleBinding, metadata: {namespace: '', name: a}";
    const DEFAULT: &str = "kind: ClusterRoleBinding,
        metadata: {namespace: '', name: a, labels: {kubernetes.io/bootstrapping: rbac-defaults}}";
    for (binding, subject, forbids) in [
        (
            "kind: RoleBinding, metadata: {namespace: tenant, name: a}",
            ACCOUNT,
            false,
        ),
        (
            "kind: RoleBinding, metadata: {namespace: shop, name: a}",
            ACCOUNT,
            true,
        ),
        (CLUSTER, ACCOUNT, true),
        (
            CLUSTER,
            "{kind: ServiceAccount, namespace: tenant, name: other}",
            false,
        ),
        (
            CLUSTER,
            "{kind: User, name: 'system:serviceaccount:tenant:edge'}",
            true,
        ),
        (
            CLUSTER,
            "{kind: Group, name: 'system:serviceaccounts:tenant'}",
            true,
        ),
        (CLUSTER, "{kind: Group, name: 'system:authenticated'}", true),
        (
            DEFAULT,
            "{kind: Group, name: 'system:authenticated'}",
            false,
        ),
    ] {
        let mut world = world("Ingress");
        run_in(&mut world, "tenant", &["--providers.kubernetesingress"]);
        world.apply(&format!("{{{binding}, subjects: [{subject}]}}"));
        match forbids {
            true => assert_only_scales(&mut world, "namespace tenant"),
            false => assert_limits(&mut world),
        }
    }
}

#[test]
fn a_pod_elsewhere_counts_as_traefik_while_the_bindings_cannot_be_read() {
    for kind in ["ClusterRoleBinding", "RoleBinding"] {
        let mut world = world("Ingress");
        run_in(&mut world, "tenant", &["--providers.kubernetesingress"]);
        world.store.unlistable = Some((kind, Reason::CacheNotSynced));
        assert_eq!(world.inspect().unwrap_err().reason, Reason::CacheNotSynced);
        world.store.unlistable = Some((kind, Reason::Forbidden));
        assert_only_scales(&mut world, "namespace tenant");
    }
}
