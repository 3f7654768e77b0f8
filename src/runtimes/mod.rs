//! Everything that differs between runtimes. Each runtime has a folder with a `preset.yaml`, the
//! `cases.yaml` that tests the preset, and the reader of its thread dumps if it has one.

#[cfg(test)]
pub mod cases;
mod detection;
mod dotnet;
mod family;
mod json;
mod jvm;
#[cfg(test)]
pub mod mutation;
mod preset;
mod stacks;
#[cfg(test)]
mod tests;
mod wording;

use std::sync::LazyLock;

pub use self::detection::Detection;
pub use self::family::{Column, MetricFamily};
pub use self::preset::{PageLocation, RuntimePreset};
pub use self::stacks::{BlockedThread, StackFormat, commonest_frames};
pub use self::wording::{RuntimeAdvice, Words};
use crate::policy::Runtime;

/// Takes a folder and a stack format for each runtime. A runtime that is left out does not compile.
macro_rules! registry {
    ($($runtime:ident => $folder:literal, $stack_format:expr;)*) => {
        /// Every runtime, in the order in which detection tries them.
        pub const ALL: &[Runtime] = &[$(Runtime::$runtime),*];

        /// A runtime's `preset.yaml`, which is parsed when it is first needed.
        pub fn preset(runtime: Runtime) -> &'static RuntimePreset {
            match runtime {
                $(Runtime::$runtime => {
                    const FILE: &str = include_str!(concat!($folder, "/preset.yaml"));
                    static PRESET: LazyLock<RuntimePreset> =
                        LazyLock::new(|| RuntimePreset::parse(FILE));
                    &PRESET
                })*
            }
        }

        /// `None` if unstarve cannot take the runtime's stacks.
        pub fn stack_format(runtime: Runtime) -> Option<StackFormat> {
            match runtime {
                $(Runtime::$runtime => $stack_format,)*
            }
        }

        #[cfg(test)]
        fn cases_file(runtime: Runtime) -> &'static str {
            match runtime {
                $(Runtime::$runtime => include_str!(concat!($folder, "/cases.yaml")),)*
            }
        }
    };
}

// If one workload can match the detection of two runtimes, the more specific runtime comes first.
registry! {
    DotNetFramework => "dotnet_framework", None;
    DotNet => "dotnet", Some(dotnet::STACK_FORMAT);
    Jetty => "jetty", Some(jvm::STACK_FORMAT);
    Tomcat => "tomcat", Some(jvm::STACK_FORMAT);
    Puma => "puma", None;
    PhpFpm => "php_fpm", None;
    FastApi => "fastapi", None;
    Gunicorn => "gunicorn", None;
    Node => "node", None;
}

/// The words of a policy's runtime, or general ones if the policy names no runtime.
pub fn words(runtime: Option<Runtime>) -> &'static Words {
    static GENERAL: LazyLock<Words> = LazyLock::new(Words::default);
    runtime.map_or(&GENERAL, |runtime| &preset(runtime).words)
}

/// The advice for a policy's runtime, or general advice if the policy names no runtime.
pub fn advice(runtime: Option<Runtime>) -> &'static RuntimeAdvice {
    static GENERAL: LazyLock<RuntimeAdvice> = LazyLock::new(RuntimeAdvice::default);
    runtime.map_or(&GENERAL, |runtime| &preset(runtime).advice)
}
