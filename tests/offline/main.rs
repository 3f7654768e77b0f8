//! Tests that need no cluster, no root and no outside program.

mod check;
mod command_line;
mod examples;
mod generated;
mod imports;
mod manual;
mod package;
mod provider_names;
mod replay_command;
mod runtimes;
mod simulate_command;
mod support;
mod yaml_files;
