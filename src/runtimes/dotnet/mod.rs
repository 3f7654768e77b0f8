//! Reads the thread dump that dotnet-monitor serves at `/stacks`.

#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::{MOST_FRAMES, MOST_THREADS, first},
    stacks::{BlockedThread, StackFormat},
};

pub const STACK_FORMAT: StackFormat = StackFormat {
    tool: "dotnet-monitor",
    path: |_, _| "/stacks".into(),
    needs: "dotnet-monitor needs plain HTTP, Listen mode, a default process and \
            InProcessFeatures:CallStacks:Enabled",
    parse,
};

/// The first parts of the names of assemblies that are libraries, and not the application.
const LIBRARIES: &str = "AWSSDK Azure Castle Confluent Dapper Datadog Elastic Elasticsearch Flurl \
    Google Grpc Hangfire MassTransit MediatR Microsoft MongoDB MySql MySqlConnector NHibernate NLog \
    NewRelic Newtonsoft Npgsql OpenTelemetry Oracle Pipelines Polly Pomelo Prometheus RabbitMQ Refit \
    RestSharp Serilog StackExchange System log4net netstandard";

/// Stands for a method that the JIT has merged into generated code, such as a minimal API's.
const INLINED: &str = "(inlined code)";

#[derive(Deserialize)]
struct Dump<'a> {
    #[serde(borrow)]
    stacks: &'a RawValue,
}

#[derive(Deserialize)]
struct Thread<'a> {
    /// The innermost first.
    #[serde(borrow)]
    frames: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame<'a> {
    #[serde(borrow)]
    module_name: Cow<'a, str>,
    /// dotnet-monitor 7 calls this field `className`.
    #[serde(borrow, alias = "className")]
    type_name: Cow<'a, str>,
    #[serde(borrow)]
    method_name: Cow<'a, str>,
}

fn parse(dump: &[u8]) -> serde_json::Result<Vec<BlockedThread>> {
    let Dump { stacks } = serde_json::from_slice(dump)?;
    let mut blocked = Vec::new();
    for Thread { frames } in first(stacks, MOST_THREADS)? {
        let frames: Vec<Frame> = first(frames, MOST_FRAMES)?;
        // Only a pool thread that runs a work item has this frame. Idle threads and `Main` do not.
        let dispatch = |frame: &Frame| frame.type_name == "System.Threading.ThreadPoolWorkQueue";
        if frames.iter().any(dispatch) {
            blocked.extend(locate(&frames));
        }
    }
    Ok(blocked)
}

/// Finds the frame to blame for one busy thread.
fn locate(frames: &[Frame]) -> Option<BlockedThread> {
    // If no frame is the application's, the caller of a blocking wait for a task is blamed.
    let caller_of_wait = || {
        let wait = frames.iter().position(Frame::waits_for_task)?;
        let depth = frames[wait..]
            .iter()
            .position(|frame| !frame.is_task_machinery())?;
        Some(wait + depth)
    };
    let own = frames.iter().position(Frame::is_application_code);
    // The last resort is the assembly of the request's handler. It covers an application whose name
    // starts like a library's, and a library that serves a request by itself.
    let in_handlers_assembly = || {
        let handler = frames
            .iter()
            .rfind(|frame| frame.is_named() && !frame.is_dispatcher())?;
        frames
            .iter()
            .position(|frame| frame.module_name == handler.module_name)
    };
    let at = own.or_else(caller_of_wait).or_else(in_handlers_assembly)?;
    let frame = match frames[at].is_named() {
        true => frames[at].name(),
        false => INLINED.to_owned(),
    };
    let under = frames[..at].iter().rfind(|frame| frame.is_named());
    Some(BlockedThread::new(
        &frame,
        under.map(Frame::call).as_deref(),
    ))
}

impl Frame<'_> {
    fn is_named(&self) -> bool {
        !matches!(&*self.module_name, "" | "UnknownModule" | "[NativeFrame]")
    }

    fn is_application_code(&self) -> bool {
        let vendor = self.module_name.split('.').next();
        self.is_named() && !LIBRARIES.split(' ').any(|library| Some(library) == vendor)
    }

    /// Whether the frame is framework code that only passes a request on to its handler.
    fn is_dispatcher(&self) -> bool {
        let assemblies = [
            "System.",
            "Microsoft.AspNetCore.",
            "Microsoft.Extensions.",
            "OpenTelemetry.",
            "Prometheus.",
            "Serilog.",
        ];
        assemblies
            .iter()
            .any(|start| self.module_name.starts_with(start))
    }

    fn waits_for_task(&self) -> bool {
        self.type_name == "System.Threading.Tasks.Task"
            && self.method_name.ends_with("BlockingWait")
    }

    fn is_task_machinery(&self) -> bool {
        [
            "System.Threading.Tasks.",
            "System.Runtime.CompilerServices.",
        ]
        .iter()
        .any(|namespace| self.type_name.starts_with(namespace))
    }

    /// The call as it is written in the source. The JIT inlines the public members of `Task` into
    /// their callers, so a stack shows only the internal methods behind them.
    fn call(&self) -> String {
        let name = self.name();
        let written = match name.split_once('.') {
            _ if !self.is_task_machinery() => return name,
            Some(("Task", "GetResultCore")) => "Task.Result",
            Some(("Task", "InternalWait" | "InternalWaitCore")) => "Task.Wait",
            Some(("Task", "WaitAllCore")) => "Task.WaitAll",
            Some(("Task", "WaitAnyCore")) => "Task.WaitAny",
            Some((class, _)) if class.ends_with("TaskAwaiter") => "GetAwaiter().GetResult()",
            _ => return name,
        };
        written.to_owned()
    }

    /// `Class.Method`. A lambda or a state machine is named after the method that contains it.
    fn name(&self) -> String {
        let [class, method] = [&self.type_name, &self.method_name]
            .map(|name| name.split('[').next().unwrap_or_default());
        let mut classes = class.split('+');
        let is_generated = |name: &&str| name.starts_with('<');
        let source = [method].into_iter().chain(classes.clone().rev());
        let mut sources = source.filter(is_generated).map(source_method);
        let method = sources.find(|name| !name.is_empty()).unwrap_or(method);
        let class = classes
            .rfind(|name| !is_generated(name))
            .unwrap_or_default();
        let class = class.rsplit('.').next().unwrap_or_default();
        let class = class.split('`').next().unwrap_or_default();
        // An explicit implementation of an interface has the interface's name as a prefix.
        let method = method.rsplit('.').next().unwrap_or_default();
        format!("{class}.{}", method.trim_start_matches("get_"))
    }
}

/// Gives `Fetch` for each name that the compiler derives from it: `<Fetch>d__1` for an async method,
/// `<Fetch>b__1_0` for a lambda, and `<Fetch>g__Retry|1_0` for a local function.
fn source_method(generated: &str) -> &str {
    let name = generated.trim_start_matches('<');
    name.split('>').next().unwrap_or_default()
}
