//! Whatever environment and kubeconfig the real kubectl works with, unstarve works with.

mod api_server;
mod stand_ins;

use std::{fs, os::unix::fs::PermissionsExt};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use self::{
    api_server::{ApiServer, EXPIRED_ID_TOKEN, ID_TOKEN, TOKEN, eventually},
    stand_ins::{LOGIN, Proxy},
};

/// Only a user who has been let in learns this.
const LET_IN: &str = "this cluster has no StarvationPolicy resource";

struct Trial {
    server: ApiServer,
    proxy: Proxy,
}

impl Trial {
    /// Gives kubectl and then unstarve the same `~/.kube/config`. They must agree on whether they
    /// get in, and through the proxy or not. Returns the latter, or what unstarve said.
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

    fn wrapped_base64(&self, file: &str) -> String {
        let encoded = BASE64_STANDARD.encode(self.server.read(file).replace('\n', "\r\n"));
        let lines = encoded.as_bytes().chunks(76).map(String::from_utf8_lossy);
        lines.map(|line| format!("{line}\n")).collect()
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
fn unstarve_gets_in_wherever_kubectl_does() {
    let server = ApiServer::start();
    let proxy = Proxy::to(server.port);
    let mut trial = Trial { server, proxy };
    proxies(&trial);
    tokens(&trial);
    certificates(&trial);
    files(&trial);
    plugins(&trial);
    oidc(&trial);
    the_operator_follows_a_token_that_rotates(&mut trial);
}

fn proxies(trial: &Trial) {
    // It reaches this host, yet does not count as loopback.
    let remote = format!("0.0.0.0:{}", trial.server.port);
    let config = |cluster| trial.server.kubeconfig(cluster, token());
    let far = config(json!({"server": format!("https://{remote}")}));
    let bare = format!("{LOGIN}@{}", trial.proxy.address);
    let (http, socks) = (format!("http://{bare}"), format!("socks5://{bare}"));
    for (name, address, proxied) in [
        ("HTTPS_PROXY", http.as_str(), true),
        ("https_proxy", &bare, true),
        ("HTTPS_PROXY", &socks, true),
        ("HTTPS_PROXY", "", false),
        ("HTTP_PROXY", &http, false),
        ("ALL_PROXY", &socks, false),
    ] {
        assert_eq!(trial.compare(&far, &[(name, address)]), Ok(proxied));
    }
    for (name, list, proxied) in [
        ("NO_PROXY", "0.0.0.0", false),
        ("no_proxy", ".svc, ,<local>,0.0.0.0/8,", false),
        ("NO_PROXY", &remote, false),
        ("NO_PROXY", "a,*", false),
        ("NO_PROXY", "0.0.0.0:1,10.0.0.0/8", true),
    ] {
        let environment = [("HTTPS_PROXY", http.as_str()), (name, list)];
        assert_eq!(trial.compare(&far, &environment), Ok(proxied));
    }
    let near = config(json!({}));
    assert_eq!(trial.compare(&near, &[("HTTPS_PROXY", &http)]), Ok(false));
    for address in [&http, &socks] {
        let named = config(json!({"server": "https://cluster.test", "proxy-url": address}));
        assert_eq!(trial.compare(&named, &[("NO_PROXY", "*")]), Ok(true));
    }
    let wrong = format!("http://you:hunter2@{}", trial.proxy.address);
    trial.fails(json!({"proxy-url": wrong}), token(), "proxy authorization");
    trial.fails(
        json!({"proxy-url": format!("ftp://{bare}")}),
        token(),
        "proxy-url",
    );
}

fn tokens(trial: &Trial) {
    for text in [format!("{TOKEN}\n"), format!(" {TOKEN}\r\n\r\n")] {
        trial.server.write(".kube/token", text);
        trial.works(json!({}), json!({"tokenFile": "token"}));
    }
    trial.works(json!({}), json!({"token": "stale", "tokenFile": "token"}));
    trial.works(json!({}), json!({"token": "", "tokenFile": "token"}));
    trial.works(json!({}), json!({"token": TOKEN, "tokenFile": "missing"}));
    trial.fails(json!({}), json!({"tokenFile": "missing"}), "token file");
    trial.fails(json!({}), json!({"token": "hunter2\nhunter2"}), "one line");
    trial.fails(json!({}), json!({"token": "hunter2"}), "Unauthorized");
    let extra = json!({"example.com/why": ["test"]});
    trial.works(
        json!({}),
        json!({"token": TOKEN, "as": "you", "as-groups": ["system:masters"], "as-user-extra": extra}),
    );
    trial.fails(
        json!({}),
        json!({"token": TOKEN, "as": "system:anonymous"}),
        "forbidden",
    );
}

fn certificates(trial: &Trial) {
    let port = trial.server.port;
    let authority = trial.wrapped_base64("server.crt");
    let localhost = format!("https://localhost:{port}/");
    for cluster in [
        json!({"certificate-authority": "../server.crt", "certificate-authority-data": ""}),
        json!({"certificate-authority": "", "certificate-authority-data": authority}),
        json!({"certificate-authority": null, "insecure-skip-tls-verify": true}),
        json!({"server": localhost, "tls-server-name": "cluster.test"}),
        json!({"tls-server-name": "", "proxy-url": "", "extensions": null}),
    ] {
        trial.works(cluster, token());
    }
    trial.fails(
        json!({"tls-server-name": "other.test"}),
        token(),
        "not valid for name",
    );
    trial.fails(
        json!({"certificate-authority": "../ca.crt"}),
        token(),
        "UnknownIssuer",
    );
    trial.works(
        json!({}),
        json!({"client-certificate": "../me.crt", "client-key": "../me.key"}),
    );
    let [certificate, key] = ["me.crt", "me.key"].map(|file| trial.wrapped_base64(file));
    trial.works(
        json!({}),
        json!({"client-certificate-data": certificate, "client-key-data": key}),
    );
    trial.fails(
        json!({}),
        json!({"client-certificate": "../me.crt"}),
        "no client-key",
    );
}

fn files(trial: &Trial) {
    let clean = trial.server.kubeconfig(json!({}), token());
    for config in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{clean}preferences:\nunknown: 1\n---\n"),
        format!("current-context: gone\n{clean}"),
        clean.replace("contexts:\n", "contexts:\n- {name: spare, context: {}}\n"),
    ] {
        assert_eq!(trial.compare(&config, &[("KUBECONFIG", "")]), Ok(false));
    }
    let server = &trial.server;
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
    assert_eq!(trial.compare(&outvoted, &[("KUBECONFIG", list)]), Ok(false));
}

fn plugins(trial: &Trial) {
    let server = &trial.server;
    server.write("token.json", credential(token()));
    let mut exec = trial.plugin(r#"echo $KUBERNETES_EXEC_INFO >>asked; cat "$1.$FORMAT""#);
    exec["args"] = json!(["token"]);
    exec["env"] = json!([{"name": "FORMAT", "value": "json"}]);
    exec["provideClusterInfo"] = json!(true);
    trial.works(json!({}), json!({"exec": exec}));
    let asked = server.read("asked");
    let asked: Vec<Value> = asked.lines().map(|it| it.parse().unwrap()).collect();
    assert_eq!(asked.len(), 2, "each program runs the plugin once");
    for field in [
        "interactive",
        "cluster/server",
        "cluster/certificate-authority-data",
    ] {
        let field = format!("/spec/{field}");
        assert_eq!(asked[0].pointer(&field), asked[1].pointer(&field));
    }

    let [certificate, key] = ["me.crt", "me.key"].map(|file| server.read(file));
    let identity = json!({"clientCertificateData": certificate, "clientKeyData": key});
    server.write("identity.json", credential(identity));
    trial.works(
        json!({}),
        json!({"exec": trial.plugin("cat identity.json")}),
    );

    let failing = trial.plugin("cat token.json; exit 3");
    trial.works(json!({}), json!({"exec": failing, "token": TOKEN}));
    trial.fails(json!({}), json!({"exec": failing}), "exit status: 3");
    trial.fails(
        json!({}),
        json!({"exec": trial.plugin("echo hunter2")}),
        "ExecCredential",
    );
    exec["command"] = json!("no-such-plugin");
    exec["installHint"] = json!("Ask your admin.");
    trial.fails(json!({}), json!({"exec": exec}), "Ask your admin.");
}

fn oidc(trial: &Trial) {
    let issuer = stand_ins::issuer();
    let user = |id_token, refresh_token| {
        json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": issuer,
            "client-id": "kubernetes",
            "id-token": id_token,
            "refresh-token": refresh_token,
        }}})
    };
    trial.works(json!({}), user(ID_TOKEN, ""));
    trial.fails(json!({}), user(EXPIRED_ID_TOKEN, "hunter2"), "log in again");
    trial.works(json!({}), user(EXPIRED_ID_TOKEN, "first"));
    let saved = trial.server.read(".kube/config");
    assert!(saved.contains("refresh-token: second"), "{saved}");
    assert_eq!(trial.compare(&saved, &[]), Ok(false));
}

fn the_operator_follows_a_token_that_rotates(trial: &mut Trial) {
    let proxy = format!("http://{LOGIN}@{}", trial.proxy.address);
    let server = &mut trial.server;
    let config = server.kubeconfig(json!({"proxy-url": proxy}), json!({"tokenFile": "token"}));
    server.write(".kube/config", config);
    server.write(".kube/token", "hunter2-stale\n");
    server.spawn(
        "unstarve run --prometheus-url http://127.0.0.1:1 --listen 127.0.0.1:0 \
         --leader-elect --lease-name rotation",
    );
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
