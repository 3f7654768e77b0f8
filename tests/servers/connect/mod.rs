//! unstarve and the real kubectl agree on the set-ups that `docs/cli.md` promises.

mod api_server;
mod proxy;

use std::{fs, io::BufReader, net::TcpListener, os::unix::fs::PermissionsExt, thread};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use self::{
    api_server::{ApiServer, EXPIRED_ID_TOKEN, ID_TOKEN, TOKEN, eventually},
    proxy::{LOGIN, Proxy},
};

/// unstarve says this only after the API server has accepted its credentials.
const LET_IN: &str = "this cluster has no StarvationPolicy resource";

struct Comparison {
    server: ApiServer,
    proxy: Proxy,
}

impl Comparison {
    /// Gives kubectl and then unstarve the same `~/.kube/config`. They must agree on whether they
    /// get in, and through the proxy or not. Returns whether they used the proxy, or
    /// unstarve's error.
    #[track_caller]
    fn compare(&self, config: &str, environment: &[(&str, &str)]) -> Result<bool, String> {
        let run = |line| {
            self.server.write(".kube/config", config);
            let mut command = self.server.command(line);
            let output = command.envs(environment.iter().copied()).output().unwrap();
            let said = String::from_utf8(output.stderr).unwrap();
            (output.status.success(), said, self.proxy.was_used())
        };
        let (kubectl_works, kubectl_said, kubectl_proxied) = run("kubectl get --raw /apis");
        let (_, said, proxied) = run("unstarve explain orders");
        let case = format!("{config}{environment:?}\nkubectl: {kubectl_said}\nunstarve: {said}");
        assert_eq!(said.contains(LET_IN), kubectl_works, "{case}");
        assert_eq!(proxied, kubectl_proxied, "{case}");
        assert!(!said.contains("hunter2"), "{case}");
        if kubectl_works {
            Ok(proxied)
        } else {
            Err(said)
        }
    }

    #[track_caller]
    fn works(&self, cluster: Value, user: Value) {
        let config = self.server.kubeconfig(cluster, user);
        assert_eq!(self.compare(&config, &[]), Ok(false), "{config}");
    }

    #[track_caller]
    fn fails(&self, cluster: Value, user: Value, words: &str) {
        let config = self.server.kubeconfig(cluster, user);
        let said = self.compare(&config, &[]).unwrap_err();
        assert!(said.contains(words), "{config}{said}");
    }

    /// An `exec` section for a shell script beside the kubeconfig.
    fn plugin(&self, script: &str) -> Value {
        self.server
            .write(".kube/plugin", format!("#!/bin/sh\n{script}\n"));
        let path = self.server.folder.path().join(".kube/plugin");
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "./plugin", "env": null})
    }

    fn base64(&self, file: &str) -> String {
        BASE64_STANDARD.encode(self.server.read(file))
    }
}

fn token() -> Value {
    json!({"token": TOKEN})
}

fn credential(status: Value) -> String {
    let version = "client.authentication.k8s.io/v1beta1";
    json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string()
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kubectl and openssl: run make test"]
fn unstarve_and_kubectl_agree_on_the_supported_set_ups() {
    let server = ApiServer::start();
    let proxy = Proxy::to(server.port);
    let mut comparison = Comparison { server, proxy };
    proxies(&comparison);
    tokens(&comparison);
    certificates(&comparison);
    files(&comparison);
    plugins(&comparison);
    oidc(&comparison);
    no_credentials_are_sent_without_tls(&comparison);
    the_operator_follows_a_token_that_rotates(&mut comparison);
}

fn proxies(comparison: &Comparison) {
    // It reaches this host, yet does not count as loopback.
    let remote = format!("0.0.0.0:{}", comparison.server.port);
    let config = |cluster| comparison.server.kubeconfig(cluster, token());
    let far = config(json!({"server": format!("https://{remote}")}));
    let bare = format!("{LOGIN}@{}", comparison.proxy.address);
    let (http, socks) = (
        format!("http://{bare}"),
        format!("socks5://{}", comparison.proxy.address),
    );
    for (name, address, proxied) in [
        ("HTTPS_PROXY", http.as_str(), true),
        ("https_proxy", &http, true),
        ("HTTPS_PROXY", &socks, true),
        ("HTTPS_PROXY", "", false),
        ("HTTP_PROXY", &http, false),
        ("ALL_PROXY", &socks, false),
    ] {
        assert_eq!(comparison.compare(&far, &[(name, address)]), Ok(proxied));
    }
    for (name, list, proxied) in [
        ("NO_PROXY", "0.0.0.0", false),
        ("no_proxy", ".svc, 0.0.0.0/8", false),
        ("NO_PROXY", "*", false),
        ("NO_PROXY", "10.0.0.0/8", true),
    ] {
        let environment = [("HTTPS_PROXY", http.as_str()), (name, list)];
        assert_eq!(comparison.compare(&far, &environment), Ok(proxied));
    }
    let near = config(json!({}));
    assert_eq!(
        comparison.compare(&near, &[("HTTPS_PROXY", &http)]),
        Ok(false)
    );
    for address in [&http, &socks] {
        let named = config(json!({"proxy-url": address}));
        assert_eq!(comparison.compare(&named, &[]), Ok(true));
    }
    let wrong = format!("http://you:hunter2@{}", comparison.proxy.address);
    comparison.fails(json!({"proxy-url": wrong}), token(), "proxy authorization");
    comparison.fails(
        json!({"proxy-url": format!("ftp://{bare}")}),
        token(),
        "proxy-url",
    );
}

fn tokens(comparison: &Comparison) {
    for text in [format!("{TOKEN}\n"), format!(" {TOKEN}\r\n\r\n")] {
        comparison.server.write(".kube/token", text);
        comparison.works(json!({}), json!({"tokenFile": "token"}));
    }
    comparison.works(json!({}), json!({"token": "stale", "tokenFile": "token"}));
    comparison.works(json!({}), json!({"token": "", "tokenFile": "token"}));
    comparison.works(json!({}), json!({"token": TOKEN, "tokenFile": "missing"}));
    comparison.fails(json!({}), json!({"tokenFile": "missing"}), "token file");
    comparison.fails(json!({}), json!({"token": "hunter2\nhunter2"}), "one line");
    comparison.fails(json!({}), json!({"token": "hunter2"}), "Unauthorized");
    let extra = json!({"example.com/why": ["test"]});
    comparison.works(
        json!({}),
        json!({"token": TOKEN, "as": "you", "as-groups": ["system:masters"], "as-user-extra": extra}),
    );
    comparison.fails(
        json!({}),
        json!({"token": TOKEN, "as": "system:anonymous"}),
        "forbidden",
    );
}

fn certificates(comparison: &Comparison) {
    let port = comparison.server.port;
    let authority = comparison.base64("ca.crt");
    let localhost = format!("https://localhost:{port}/");
    for cluster in [
        json!({"certificate-authority": "../ca.crt"}),
        json!({"certificate-authority": null, "certificate-authority-data": authority}),
        json!({"certificate-authority": null, "insecure-skip-tls-verify": true}),
        json!({"server": localhost, "tls-server-name": "cluster.test"}),
    ] {
        comparison.works(cluster, token());
    }
    comparison.fails(
        json!({"tls-server-name": "other.test"}),
        token(),
        "not valid for name",
    );
    comparison.fails(
        json!({"certificate-authority": "../other.crt"}),
        token(),
        "UnknownIssuer",
    );
    comparison.works(
        json!({}),
        json!({"client-certificate": "../me.crt", "client-key": "../me.key"}),
    );
    let [certificate, key] = ["me.crt", "me.key"].map(|file| comparison.base64(file));
    comparison.works(
        json!({}),
        json!({"client-certificate-data": certificate, "client-key-data": key}),
    );
    comparison.fails(
        json!({}),
        json!({"client-certificate": "../me.crt"}),
        "client key",
    );
}

fn files(comparison: &Comparison) {
    let clean = comparison.server.kubeconfig(json!({}), token());
    for config in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{clean}preferences:\nunknown: 1\n---\n"),
    ] {
        assert_eq!(
            comparison.compare(&config, &[("KUBECONFIG", "")]),
            Ok(false)
        );
    }
    let server = &comparison.server;
    server.write("empty", "");
    server.write(
        "blank",
        "current-context: ''\nclusters: null\nusers:\ncontexts: []\n",
    );
    server.write("elsewhere/token", TOKEN);
    server.write(
        "elsewhere/user",
        "users: [{name: me, user: {tokenFile: token}}]\n",
    );
    let outvoted = server.kubeconfig(json!({}), json!({"token": "stale"}));
    let list = ":missing:empty:blank::elsewhere/user:.kube/config:";
    assert_eq!(
        comparison.compare(&outvoted, &[("KUBECONFIG", list)]),
        Ok(false)
    );
}

fn plugins(comparison: &Comparison) {
    let server = &comparison.server;
    server.write("token.json", credential(token()));
    let mut exec = comparison.plugin(r#"echo $KUBERNETES_EXEC_INFO >>asked; cat "$1.$FORMAT""#);
    exec["args"] = json!(["token"]);
    exec["env"] = json!([{"name": "FORMAT", "value": "json"}]);
    exec["provideClusterInfo"] = json!(true);
    comparison.works(json!({}), json!({"exec": exec}));
    let asked = server.read("asked");
    let asked: Vec<Value> = asked.lines().map(|line| line.parse().unwrap()).collect();
    // kubectl asked first, and unstarve after it.
    for field in ["cluster/server", "cluster/certificate-authority-data"] {
        let field = format!("/spec/{field}");
        assert_eq!(asked[0].pointer(&field), asked[1].pointer(&field));
    }

    let [certificate, key] = ["me.crt", "me.key"].map(|file| server.read(file));
    let identity = json!({"clientCertificateData": certificate, "clientKeyData": key});
    server.write("identity.json", credential(identity));
    comparison.works(
        json!({}),
        json!({"exec": comparison.plugin("cat identity.json")}),
    );

    let failing = comparison.plugin("cat token.json; exit 3");
    comparison.works(json!({}), json!({"exec": failing, "token": TOKEN}));
    comparison.fails(json!({}), json!({"exec": failing}), "exit status: 3");
    comparison.fails(
        json!({}),
        json!({"exec": comparison.plugin("echo hunter2")}),
        "ExecCredential",
    );
    exec["command"] = json!("no-such-plugin");
    exec["installHint"] = json!("Ask your admin.");
    comparison.fails(json!({}), json!({"exec": exec}), "Ask your admin.");
}

fn oidc(comparison: &Comparison) {
    let user = |id_token| {
        json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": format!("https://127.0.0.1:{}", comparison.server.port),
            "client-id": "kubernetes",
            "id-token": id_token,
        }}})
    };
    comparison.works(json!({}), user(ID_TOKEN));
    comparison.fails(json!({}), user(EXPIRED_ID_TOKEN), "ID token expired");
}

fn no_credentials_are_sent_without_tls(comparison: &Comparison) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = json!({"server": format!("http://{}", listener.local_addr().unwrap())});
    let server = &comparison.server;
    server.write(".kube/config", server.kubeconfig(cluster, token()));
    let request = thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        proxy::head(&mut BufReader::new(stream)).join("\n")
    });
    let output = server.command("unstarve explain orders").output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("cannot reach http://127.0.0.1:"), "{said}");
    let request = request.join().unwrap();
    assert!(request.contains("user-agent: unstarve/"), "{request}");
    assert!(!request.contains(TOKEN), "{request}");
}

fn the_operator_follows_a_token_that_rotates(comparison: &mut Comparison) {
    let proxy = format!("http://{LOGIN}@{}", comparison.proxy.address);
    let server = &mut comparison.server;
    let config = server.kubeconfig(json!({"proxy-url": proxy}), json!({"tokenFile": "token"}));
    server.write(".kube/config", config);
    server.write(".kube/token", "hunter2-stale\n");
    server.spawn("unstarve run --listen 127.0.0.1:0 --leader-elect --lease-name rotation");
    eventually("the operator is refused", || {
        server.read("unstarve.log").contains("Unauthorized")
    });
    server.write(".kube/token", format!("{TOKEN}\n"));
    eventually("the operator holds its lease", || {
        let mut lease = server.command("kubectl --kubeconfig admin get lease rotation");
        lease.output().unwrap().status.success()
    });
    assert!(!server.read("unstarve.log").contains("hunter2"));
}
