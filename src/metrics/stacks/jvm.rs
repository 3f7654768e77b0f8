//! Reads the answer of Spring Boot's `/actuator/threaddump`, a list of the JVM's `ThreadInfo`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::{MOST_FRAMES, MOST_THREADS, first},
    jvm_names::source_name,
    tally::Wait,
};

/// The packages that are not the application's.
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

/// The packages that bring a request to its handler: the JDK, servers, frameworks and agents.
const DISPATCHERS: &str = "clojure. com.newrelic. com.sun. datadog. groovy. io.micrometer. \
    io.opentelemetry. jakarta. java. javax. jdk. kotlin. kotlinx. org.apache.catalina. \
    org.apache.coyote. org.apache.tomcat. org.codehaus.groovy. org.eclipse.jetty. org.glassfish. \
    org.jboss.resteasy. org.springframework.aop. org.springframework.boot. org.springframework.cglib. \
    org.springframework.security. org.springframework.session. org.springframework.transaction. \
    org.springframework.web. scala. sun.";
const JDK: &str = "com.sun. java. jdk. sun.";

/// A thread is in one of these while it serves a request.
const SERVERS: [&str; 2] = ["org.apache.coyote.", "org.eclipse.jetty.server."];

#[derive(Deserialize)]
struct Answer<'a> {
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

pub fn waits(answer: &[u8]) -> serde_json::Result<Vec<Wait>> {
    let Answer { threads } = serde_json::from_slice(answer)?;
    let mut waits = Vec::new();
    for thread in first::<Thread>(threads, MOST_THREADS)? {
        let frames: Vec<Frame> = first(thread.stack_trace, MOST_FRAMES)?;
        let serves = |it: &Frame| SERVERS.iter().any(|name| it.class_name.starts_with(name));
        let takes_the_dump = |it: &Frame| it.class_name == "sun.management.ThreadImpl";
        if frames.iter().any(serves) && !frames.iter().any(takes_the_dump) {
            waits.extend(wait_of(&frames, thread.thread_state == "BLOCKED"));
        }
    }
    Ok(waits)
}

fn wait_of(frames: &[Frame], awaits_monitor: bool) -> Option<Wait> {
    let own = frames.iter().position(|frame| frame.is_outside(LIBRARIES));
    let at = own
        .or_else(|| in_handlers_package(frames))
        .or_else(|| in_framework(frames))?;
    let under = frames[..at].iter().rfind(|it| !it.is_generated());
    let monitor = || awaits_monitor.then(|| "synchronized".to_owned());
    let under = under.map(Frame::name).or_else(monitor);
    Some(Wait::new(&frames[at].name(), under.as_deref()))
}

/// An application may live under a vendor's name, and a library may serve a request by itself. Then
/// the handler, which is the first thing that the dispatchers call, shows whose code it is.
fn in_handlers_package(frames: &[Frame]) -> Option<usize> {
    let handler = frames.iter().rfind(|frame| frame.is_outside(DISPATCHERS))?;
    let is_same = |frame: &Frame| !frame.is_generated() && frame.project().eq(handler.project());
    frames.iter().position(is_same)
}

/// Requests can also pile up before any handler. A server's idle threads handle nothing.
fn in_framework(frames: &[Frame]) -> Option<usize> {
    let handles = |frame: &Frame| matches!(&*frame.method_name, "handle" | "service");
    let at = frames.iter().position(|frame| frame.is_outside(JDK));
    at.filter(|_| frames.iter().any(handles))
}

impl Frame<'_> {
    /// A proxy, or the class that the JVM makes for a lambda. Kotlin and Scala put `$$` in the names
    /// of classes that hold the application's own code.
    fn is_generated(&self) -> bool {
        let has = |mark: &&str| self.class_name.contains(mark);
        ["$$", "$Proxy", "$HibernateProxy"].iter().any(has)
            && !["$$anon", "$$inlined"].iter().any(has)
    }

    fn is_outside(&self, packages: &str) -> bool {
        let mut packages = packages.split(' ');
        !self.is_generated() && !packages.any(|package| self.class_name.starts_with(package))
    }

    /// The start of its package, such as `com`, `netflix` and `shop`.
    fn project(&self) -> impl Iterator<Item = &str> {
        let (package, _) = self.class_name.rsplit_once('.').unwrap_or_default();
        package.split('.').take(3)
    }

    fn name(&self) -> String {
        source_name(&self.class_name, &self.method_name)
    }
}
