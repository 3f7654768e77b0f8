//! The behaviour that all commands share.

use std::process::Command;

use crate::support::{command, unstarve};

#[test]
fn a_mistake_on_the_command_line_exits_with_2_and_a_suggestion() {
    let outcome = unstarve(&["completons"]);
    assert_eq!(outcome.code, 2);
    assert!(
        outcome.stderr.contains("'completions'"),
        "{}",
        outcome.stderr
    );
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let outcome = unstarve(&["completions", shell]);
        assert_eq!(outcome.code, 0);
        assert!(outcome.stdout.contains("crd"), "{shell}");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    for arguments in [&["crd"][..], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command().args(arguments).stdout(writer).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        assert!(output.status.success());
    }
}

#[cfg(unix)]
#[test]
fn as_a_kubectl_plugin_its_help_says_kubectl_unstarve() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-unstarve");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_unstarve"), &plugin).unwrap();
    let output = Command::new(plugin)
        .args(["crd", "--help"])
        .output()
        .unwrap();
    let help = String::from_utf8(output.stdout).unwrap();
    assert!(help.contains("Usage: kubectl unstarve crd"), "{help}");
}

#[test]
fn a_misplaced_credential_is_not_repeated_in_the_error() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "sources: {default: 'http://me:hunter2@127.0.0.1'}").unwrap();
    let outcome = unstarve(&["run", "--config", config.path().to_str().unwrap()]);
    let said = outcome.stdout + &outcome.stderr;
    assert!(said.contains("sources.default: expected mapping"), "{said}");
    assert!(!said.contains("hunter2"), "{said}");
}

#[test]
fn flags_for_one_policy_and_for_all_do_not_mix() {
    for (arguments, code, cause) in [
        ("explain orders -A", 2, "cannot be used with"),
        ("explain -A --since 90d", 1, "the limit of 31 days"),
        ("suggest -A -n shop", 2, "cannot be used with"),
        ("suggest --look 1h", 2, "up to 10m"),
    ] {
        let outcome = unstarve(&Vec::from_iter(arguments.split(' ')));
        assert_eq!((outcome.code, &*outcome.stdout), (code, ""), "{arguments}");
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}
