//! The parts of messages and reports that depend on the runtime.

use serde::Deserialize;

/// What a runtime calls the thing that serves one request. Each field is named after its default.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Words {
    pub thread: String,
    pub threads: String,
    /// As in "waiting for a thread".
    pub a_thread: String,
    /// As in "stuck with no free thread".
    pub no_free_thread: String,
}

impl Default for Words {
    fn default() -> Self {
        Self {
            thread: "thread".into(),
            threads: "threads".into(),
            a_thread: "a thread".into(),
            no_free_thread: "no free thread".into(),
        }
    }
}

/// The runtime's own tools and cures. Backticks mark code. `docs/fix-the-code.md` says more about each.
#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RuntimeAdvice {
    /// How to see which calls occupy the threads under load.
    pub find_blocking_call: String,
    /// How to see where one stuck pod hangs. It is a clause that follows a colon.
    pub dump_threads: String,
    /// How to wait for I/O without running out of threads.
    pub avoid_blocking: String,
    /// How to make independent calls at the same time.
    pub overlap_calls: String,
}

impl Default for RuntimeAdvice {
    fn default() -> Self {
        Self {
            find_blocking_call: "Take a thread dump under load: the frame that most threads share \
                                 is the call to fix."
                .into(),
            dump_threads: "dump its threads".into(),
            avoid_blocking: "Move the calls that wait to asynchronous I/O, or give the pool more \
                             threads."
                .into(),
            overlap_calls: "Start independent calls together.".into(),
        }
    }
}
