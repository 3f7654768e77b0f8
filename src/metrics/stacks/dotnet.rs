//! Reads the answer of dotnet-monitor's `/stacks`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::{MOST_FRAMES, MOST_THREADS, first},
    tally::Wait,
};

/// The first words of the assemblies that are not the application's.
const LIBRARIES: &str = "AWSSDK Azure Castle Confluent Dapper Datadog Elastic Elasticsearch Flurl \
    Google Grpc Hangfire MassTransit MediatR Microsoft MongoDB MySql MySqlConnector NHibernate NLog \
    NewRelic Newtonsoft Npgsql OpenTelemetry Oracle Pipelines Polly Pomelo Prometheus RabbitMQ Refit \
    RestSharp Serilog StackExchange System log4net netstandard";

/// Stands for a method that the JIT has merged into generated code, such as a minimal API's.
const INLINED: &str = "(inlined code)";

#[derive(Deserialize)]
struct Answer<'a> {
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
    /// Version 7 has the other name.
    #[serde(borrow, alias = "className")]
    type_name: Cow<'a, str>,
    #[serde(borrow)]
    method_name: Cow<'a, str>,
}

pub fn waits(answer: &[u8]) -> serde_json::Result<Vec<Wait>> {
    let Answer { stacks } = serde_json::from_slice(answer)?;
    let mut waits = Vec::new();
    for Thread { frames } in first(stacks, MOST_THREADS)? {
        let frames: Vec<Frame> = first(frames, MOST_FRAMES)?;
        // An idle thread of the pool dispatches nothing, and neither does `Main`.
        let dispatch = |it: &Frame| it.type_name == "System.Threading.ThreadPoolWorkQueue";
        if frames.iter().any(dispatch) {
            waits.extend(wait_of(&frames));
        }
    }
    Ok(waits)
}

fn wait_of(frames: &[Frame]) -> Option<Wait> {
    // With no frame of the application's, a wait for a task still shows what holds the thread.
    let caller_of_wait = || {
        let wait = frames.iter().position(Frame::waits_for_task)?;
        let depth = frames[wait..].iter().position(|it| !it.is_of_tasks())?;
        Some(wait + depth)
    };
    let own = frames.iter().position(Frame::is_applications);
    // An application may have a vendor's name, and a library may serve a request by itself.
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
    let under = frames[..at].iter().rfind(|it| it.is_named());
    Some(Wait::new(&frame, under.map(Frame::call).as_deref()))
}

impl Frame<'_> {
    fn is_named(&self) -> bool {
        !matches!(&*self.module_name, "" | "UnknownModule" | "[NativeFrame]")
    }

    fn is_applications(&self) -> bool {
        let vendor = self.module_name.split('.').next();
        self.is_named() && !LIBRARIES.split(' ').any(|it| Some(it) == vendor)
    }

    /// Whether it only brings a request to its handler.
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

    fn is_of_tasks(&self) -> bool {
        [
            "System.Threading.Tasks.",
            "System.Runtime.CompilerServices.",
        ]
        .iter()
        .any(|namespace| self.type_name.starts_with(namespace))
    }

    /// As the caller wrote it. The JIT inlines the public members of `Task` into their callers.
    fn call(&self) -> String {
        let name = self.name();
        let written = match name.split_once('.') {
            _ if !self.is_of_tasks() => return name,
            Some(("Task", "GetResultCore")) => "Task.Result",
            Some(("Task", "InternalWait" | "InternalWaitCore")) => "Task.Wait",
            Some(("Task", "WaitAllCore")) => "Task.WaitAll",
            Some(("Task", "WaitAnyCore")) => "Task.WaitAny",
            Some((class, _)) if class.ends_with("TaskAwaiter") => "GetAwaiter().GetResult()",
            _ => return name,
        };
        written.to_owned()
    }

    /// `Class.Method`, for the method in whose source a lambda or a state machine stands.
    fn name(&self) -> String {
        let [class, method] = [&self.type_name, &self.method_name]
            .map(|name| name.split('[').next().unwrap_or_default());
        let mut classes = class.split('+');
        let is_generated = |name: &&str| name.starts_with('<');
        let source = [method].into_iter().chain(classes.clone().rev());
        let mut sources = source.filter(is_generated).map(source_method);
        let method = sources.find(|it| !it.is_empty()).unwrap_or(method);
        let class = classes.rfind(|it| !is_generated(it)).unwrap_or_default();
        let class = class.rsplit('.').next().unwrap_or_default();
        let class = class.split('`').next().unwrap_or_default();
        // An explicit implementation bears its interface's name.
        let method = method.rsplit('.').next().unwrap_or_default();
        format!("{class}.{}", method.trim_start_matches("get_"))
    }
}

/// The compiler makes `<Fetch>d__1` of an async method, `<Fetch>b__1_0` of a lambda in it, and
/// `<Fetch>g__Retry|1_0` of a local function.
fn source_method(generated: &str) -> &str {
    let name = generated.trim_start_matches('<');
    name.split('>').next().unwrap_or_default()
}
