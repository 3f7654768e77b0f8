//! Child processes that end with the test.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use tokio::io::AsyncWriteExt;

use super::{eventually, lab_dir, secs};

/// A server in a process group of its own. Its log is printed if the test fails.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(name: &str, command: &mut Command) -> Self {
        let log = lab_dir().join(format!("{name}.log"));
        let file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Sends a signal, named as in `STOP` or `CONT`, to the process and its children.
    pub fn signal(&self, name: &str) {
        let group = format!("-{}", self.id());
        Command::new("kill")
            .args(["-s", name, "--", &group])
            .status()
            .expect("kill");
    }

    /// `None` while the process runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// SIGKILL, as in a crash.
    pub fn kill(&mut self) {
        if self.exit_status().is_none() {
            self.signal("KILL");
            self.child.wait().unwrap();
        }
    }

    /// SIGTERM, then waits for the exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        eventually("the process exits", secs(30), async || {
            self.exit_status().ok_or("still running".into())
        })
        .await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- end of {}\n{tail}", self.log.display());
        }
    }
}

/// Runs a command to its end with `input` on stdin. Gives its stdout, or all it printed if it fails.
pub async fn output(command: &mut Command, input: &str) -> Result<String, String> {
    let described = format!("{command:?}");
    let command = std::mem::replace(command, Command::new(""));
    let mut child = tokio::process::Command::from(command)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap_or_else(|error| panic!("cannot start {described}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let feed = async move { stdin.write_all(input.as_bytes()).await };
    let finish = tokio::time::timeout(secs(600), child.wait_with_output());
    // A command may fail without reading its input; its own error says more than the broken pipe.
    let (_, finished) = tokio::join!(feed, finish);
    let finished = finished.map_err(|_| format!("{described} hangs"))?.unwrap();
    let stdout = String::from_utf8_lossy(&finished.stdout);
    if finished.status.success() {
        Ok(stdout.into_owned())
    } else {
        Err(format!(
            "{stdout}{}",
            String::from_utf8_lossy(&finished.stderr)
        ))
    }
}
