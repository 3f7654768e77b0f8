use super::custom::asking;
use super::support::*;
use crate::policy::Signal::Latency;

#[tokio::test]
#[ignore = "needs Prometheus and openssl: run make test"]
async fn a_private_authority_and_a_client_certificate_rotate_without_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let create = |name: &str, more: &str| {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let files = format!("-keyout {name}.key -out {name}.crt");
        run(
            folder.path(),
            "openssl",
            &format!("req -x509 {key} {files} -subj /CN={name}{more}"),
        );
    };
    let leaf = "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for authority in ["ours", "theirs"] {
        create(authority, "");
        let signed = format!(" -CA {authority}.crt -CAkey {authority}.key {leaf}");
        create(&format!("{authority}-leaf"), &signed);
    }
    let web = "tls_server_config: {cert_file: ours-leaf.crt, key_file: ours-leaf.key, \
               client_auth_type: RequireAndVerifyClientCert, client_ca_file: ours.crt}";
    std::fs::write(path("web.yml"), web).unwrap();
    let flags = [format!("--web.config.file={}", path("web.yml"))];
    let prometheus = TestSamples::up_to(0, 5.0).serve_with(&flags).await;

    let (ca, cert, key) = (path("ca"), path("cert"), path("key"));
    let settings = format!("tls: {{caFile: {ca}, certFile: {cert}, keyFile: {key}}}");
    let source = source(&prometheus.url.replace("http", "https"), &settings);
    for (authority, client, reply) in [
        ("ours.crt", "ours", None),
        ("theirs.crt", "ours", Some("UnknownIssuer")),
        ("ours.key", "ours", Some("no PEM certificate")),
        ("ours.crt", "theirs", Some("alert")),
        ("ours.crt", "ours", None),
    ] {
        std::fs::copy(path(authority), &ca).unwrap();
        std::fs::copy(path(&format!("{client}-leaf.crt")), &cert).unwrap();
        std::fs::copy(path(&format!("{client}-leaf.key")), &key).unwrap();
        eventually(
            &format!("{authority} and {client} give {reply:?}"),
            async || {
                let measurements = inspect(&source, &asking(Latency, "1")).await.measurements;
                match reply {
                    Some(cause) => measurements.message().contains(cause),
                    None => measurements.value(Latency) == Some(1.0),
                }
            },
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Prometheus and openssl: run make test"]
async fn a_self_signed_server_is_trusted_by_its_own_certificate_and_name() {
    for (names, fault) in [
        ("/CN=prometheus -addext subjectAltName=IP:127.0.0.1", None),
        ("/CN=127.0.0.1", None),
        ("/CN=elsewhere", Some("not valid for name")),
        (
            "/CN=127.0.0.1 -addext subjectAltName=DNS:elsewhere",
            Some("not valid for name"),
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name).display().to_string();
        for name in ["own", "namesake"] {
            let files = format!("-keyout {name}.key -out {name}.crt");
            let arguments = format!("req -x509 -newkey rsa:2048 -nodes {files} -subj {names}");
            run(folder.path(), "openssl", &arguments);
        }
        let web = "tls_server_config: {cert_file: own.crt, key_file: own.key}";
        std::fs::write(path("web.yml"), web).unwrap();
        let flags = [format!("--web.config.file={}", path("web.yml"))];
        let prometheus = TestSamples::up_to(0, 5.0).serve_with(&flags).await;
        expect(&prometheus.url, &path("own.crt"), fault).await;
        expect(
            &prometheus.url,
            &path("namesake.crt"),
            Some("UnknownIssuer"),
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Prometheus and openssl: run make test"]
async fn a_server_that_is_marked_as_an_authority_is_trusted_only_by_its_own_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let signed = "/CN=prometheus -CA ours.crt -CAkey ours.key -addext subjectAltName=IP:127.0.0.1";
    for (name, subject) in [("ours", "/CN=ca"), ("server", signed)] {
        let files = format!("-keyout {name}.key -out {name}.crt");
        let arguments = format!("req -x509 -newkey rsa:2048 -nodes {files} -subj {subject}");
        run(folder.path(), "openssl", &arguments);
    }
    let web = "tls_server_config: {cert_file: server.crt, key_file: server.key}";
    std::fs::write(path("web.yml"), web).unwrap();
    let flags = [format!("--web.config.file={}", path("web.yml"))];
    let prometheus = TestSamples::up_to(0, 5.0).serve_with(&flags).await;
    expect(&prometheus.url, &path("server.crt"), None).await;
    expect(&prometheus.url, &path("ours.crt"), Some("UnknownIssuer")).await;
}

async fn expect(url: &str, ca_file: &str, fault: Option<&str>) {
    let settings = format!("tls: {{caFile: {ca_file}}}");
    let source = source(&url.replace("http", "https"), &settings);
    eventually(&format!("{ca_file} gives {fault:?}"), async || {
        let observed = inspect(&source, &asking(Latency, "1")).await.measurements;
        match fault {
            Some(cause) => observed.message().contains(cause),
            None => observed.value(Latency) == Some(1.0),
        }
    })
    .await;
}
