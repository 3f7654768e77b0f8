//! Reads the thread dump that Spring Boot serves at `/actuator/threaddump`, for Tomcat and Jetty.

mod source_names;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::source_names::source_name;
use super::{
    json::{MOST_FRAMES, MOST_THREADS, first},
    stacks::{BlockedThread, StackFormat},
};
use crate::policy::PodEndpoint;

pub const STACK_FORMAT: StackFormat = StackFormat {
    tool: "Spring Boot's actuator",
    path: |pod, port| {
        let base = actuator_base(pod, port).unwrap_or("/actuator");
        format!("{base}/threaddump")
    },
    needs: "Spring Boot needs management.server.port, threaddump in \
            management.endpoints.web.exposure.include, and for a base path of its own \
            the pod's annotation prometheus.io/path",
    parse,
};

/// The packages that are libraries, and not the application.
const LIBRARIES: &str = "ch.qos. clojure. com.amazonaws. com.azure. com.datastax. com.fasterxml. \
    com.github.benmanes. com.google.api. com.google.cloud. com.google.common. com.ibm.db2. \
    com.microsoft.sqlserver. com.mongodb. com.mysql. com.netflix. com.newrelic. com.rabbitmq. com.sun. \
    com.zaxxer. datadog. feign. groovy. io.github.resilience4j. io.grpc. io.lettuce. io.micrometer. \
    io.netty. io.opentelemetry. io.reactivex. jakarta. java. javax. jdk. kotlin. kotlinx. okhttp3. \
    okio. oracle. org.apache. org.aspectj. \
    org.codehaus.groovy. org.eclipse. org.elasticsearch. org.glassfish. org.h2. \
    org.hibernate. org.jboss. org.jooq. org.mariadb. org.mybatis. org.postgresql. org.redisson. \
    org.slf4j. org.springframework. reactor. redis.clients. retrofit2. scala. software.amazon. sun. \
    tools.jackson.";

/// The packages that only pass a request on to its handler: the JDK, servers, frameworks and agents.
const DISPATCHERS: &str = "clojure. com.newrelic. com.sun. datadog. groovy. io.micrometer. \
    io.opentelemetry. jakarta. java. javax. jdk. kotlin. kotlinx. org.apache.catalina. \
    org.apache.coyote. org.apache.tomcat. org.codehaus.groovy. org.eclipse.jetty. org.glassfish. \
    org.jboss.resteasy. org.springframework.aop. org.springframework.boot. org.springframework.cglib. \
    org.springframework.security. org.springframework.session. org.springframework.transaction. \
    org.springframework.web. scala. sun.";
const JDK: &str = "com.sun. java. jdk. sun.";

/// A thread has a frame in one of these packages while it serves a request.
const SERVERS: [&str; 2] = ["org.apache.coyote.", "org.eclipse.jetty.server."];

#[derive(Deserialize)]
struct Dump<'a> {
    #[serde(borrow)]
    threads: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    #[serde(borrow)]
    thread_state: Cow<'a, str>,
    /// The innermost first.
    #[serde(borrow)]
    stack_trace: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Frame<'a> {
    #[serde(borrow)]
    class_name: Cow<'a, str>,
    #[serde(borrow)]
    method_name: Cow<'a, str>,
}

/// The actuator's base path, if the pod's annotations say that its metrics page is on `port`.
fn actuator_base(pod: &PodEndpoint, port: u16) -> Option<&str> {
    const LONGEST: usize = 200;
    let annotations = &pod.annotations;
    let is_same_port =
        (annotations.port.as_deref()).is_none_or(|text| text.trim().parse() == Ok(port));
    let base = annotations
        .path
        .as_deref()?
        .trim_end_matches('/')
        .strip_suffix("/prometheus")?;
    let is_plain = base
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/-_".contains(c));
    (is_same_port && is_plain && base.len() <= LONGEST).then_some(base)
}

fn parse(dump: &[u8]) -> serde_json::Result<Vec<BlockedThread>> {
    let Dump { threads } = serde_json::from_slice(dump)?;
    let mut blocked = Vec::new();
    for thread in first::<Thread>(threads, MOST_THREADS)? {
        let frames: Vec<Frame> = first(thread.stack_trace, MOST_FRAMES)?;
        let serves = |frame: &Frame| {
            SERVERS
                .iter()
                .any(|name| frame.class_name.starts_with(name))
        };
        let takes_the_dump = |frame: &Frame| frame.class_name == "sun.management.ThreadImpl";
        if frames.iter().any(serves) && !frames.iter().any(takes_the_dump) {
            blocked.extend(locate(&frames, thread.thread_state == "BLOCKED"));
        }
    }
    Ok(blocked)
}

/// Finds the frame to blame for one busy thread.
fn locate(frames: &[Frame], awaits_monitor: bool) -> Option<BlockedThread> {
    let own = frames.iter().position(|frame| frame.is_outside(LIBRARIES));
    let at = own
        .or_else(|| in_handlers_package(frames))
        .or_else(|| in_framework(frames))?;
    let under = frames[..at].iter().rfind(|frame| !frame.is_generated());
    let monitor = || awaits_monitor.then(|| "synchronized".to_owned());
    let under = under.map(Frame::name).or_else(monitor);
    Some(BlockedThread::new(&frames[at].name(), under.as_deref()))
}

/// The innermost frame in the project of the request's handler, which is the first code that the
/// dispatchers call. It covers an application whose package starts like a library's, and a library
/// that serves a request by itself.
fn in_handlers_package(frames: &[Frame]) -> Option<usize> {
    let handler = frames.iter().rfind(|frame| frame.is_outside(DISPATCHERS))?;
    let is_same = |frame: &Frame| !frame.is_generated() && frame.project().eq(handler.project());
    frames.iter().position(is_same)
}

/// The innermost frame outside the JDK, for a request that is blocked before it reaches a handler.
/// A server's idle threads have no frame named `handle` or `service`, and give `None`.
fn in_framework(frames: &[Frame]) -> Option<usize> {
    let handles = |frame: &Frame| matches!(&*frame.method_name, "handle" | "service");
    let at = frames.iter().position(|frame| frame.is_outside(JDK));
    at.filter(|_| frames.iter().any(handles))
}

impl Frame<'_> {
    /// Whether the class is a dynamic proxy, or was made by the JVM for a lambda. Kotlin and Scala
    /// also put `$$` in the names of classes with the application's own code, which do not count.
    fn is_generated(&self) -> bool {
        let has = |mark: &&str| self.class_name.contains(mark);
        ["$$", "$Proxy", "$HibernateProxy"].iter().any(has)
            && !["$$anon", "$$inlined"].iter().any(has)
    }

    fn is_outside(&self, packages: &str) -> bool {
        let mut packages = packages.split(' ');
        !self.is_generated() && !packages.any(|package| self.class_name.starts_with(package))
    }

    /// The first three parts of the frame's package, such as `com`, `netflix` and `shop`.
    fn project(&self) -> impl Iterator<Item = &str> {
        let (package, _) = self.class_name.rsplit_once('.').unwrap_or_default();
        package.split('.').take(3)
    }

    fn name(&self) -> String {
        source_name(&self.class_name, &self.method_name)
    }
}
