//! A real API server on loopback, with certificates from a private authority.

use std::{
    fs::{self, File},
    net::TcpListener,
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const TOKEN: &str = "hunter2-token";
/// Shaped as JWTs, which expire in 2100 and in 1970. The server knows only the first.
pub const ID_TOKEN: &str = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.hunter2";
pub const EXPIRED_ID_TOKEN: &str = "e30.eyJleHAiOjF9.hunter2";

pub struct ApiServer {
    pub port: u16,
    processes: Vec<Child>,
    pub folder: TempDir,
}

pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    for _ in 0..900 {
        if holds() {
            return;
        }
        sleep(Duration::from_millis(200));
    }
    panic!("gave up waiting until {what}");
}

impl ApiServer {
    pub fn start() -> Self {
        let mut server = Self {
            port: free_port(),
            processes: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
        };
        let new = "-newkey rsa:2048 -nodes";
        let names = "-addext subjectAltName=IP:127.0.0.1,IP:0.0.0.0,DNS:cluster.test";
        let signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";
        for line in [
            format!("req -x509 {new} -keyout ca.key -out ca.crt -subj /CN=ours"),
            format!("req -x509 {new} -keyout other.key -out other.crt -subj /CN=theirs"),
            format!(
                "req -x509 {new} -keyout server.key -out server.crt -subj /CN=api {signed} {names}"
            ),
            format!(
                "req -x509 {new} -keyout me.key -out me.crt -subj /CN=me/O=system:masters {signed}"
            ),
        ] {
            let output = server.command(&format!("openssl {line}")).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        let admins = [TOKEN, ID_TOKEN].map(|token| format!("{token},me,me,system:masters\n"));
        server.write("tokens.csv", admins.concat());
        // etcd's sockets are files in its working directory, so it needs no port.
        server.spawn(
            "etcd --unsafe-no-fsync --listen-client-urls unix://client:0 \
             --advertise-client-urls unix://client:0 --listen-peer-urls unix://peer:0",
        );
        server.spawn(&format!(
            "kube-apiserver --etcd-servers unix://{}/client:0 --secure-port {} \
             --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
             --tls-cert-file server.crt --tls-private-key-file server.key --client-ca-file ca.crt \
             --token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer test \
             --service-account-key-file ca.key --service-account-signing-key-file ca.key",
            server.folder.path().display(),
            server.port
        ));
        server.write(
            "admin",
            server.kubeconfig(json!({}), json!({"token": TOKEN})),
        );
        eventually("the API server is ready", || {
            let mut ready = server.command("kubectl --kubeconfig admin get --raw /readyz");
            ready.output().unwrap().status.success()
        });
        server
    }

    /// Runs in the server's folder, which is also its home, with nothing else in its environment.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(match words.next().unwrap() {
            "unstarve" => env!("CARGO_BIN_EXE_unstarve"),
            program => program,
        });
        command.args(words).current_dir(&self.folder).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.folder.path());
        command
    }

    /// Runs until the server is dropped, with its output in `PROGRAM.log`.
    pub fn spawn(&mut self, line: &str) {
        let name = line.split(' ').next().unwrap();
        let log = File::create(self.folder.path().join(format!("{name}.log"))).unwrap();
        let mut command = self.command(line);
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let child = command.spawn();
        (self.processes).push(child.unwrap_or_else(|error| panic!("cannot run {name}: {error}")));
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// A kubeconfig for this server, with `changes` laid over its cluster.
    pub fn kubeconfig(&self, changes: Value, user: Value) -> String {
        let mut cluster = json!({
            "server": format!("https://127.0.0.1:{}", self.port),
            "certificate-authority": self.folder.path().join("ca.crt"),
        });
        (cluster.as_object_mut().unwrap()).extend(changes.as_object().unwrap().clone());
        let config = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "me"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "me", "user": user}],
        });
        serde_yaml::to_string(&config).unwrap()
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
