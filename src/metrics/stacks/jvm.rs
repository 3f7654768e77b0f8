//! Reads the answer of Spring Boot's `/actuator/threaddump`, a list of the JVM's `ThreadInfo`.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::{MOST_FRAMES, MOST_THREADS, first},
    tally::Wait,
};

/// The packages that are not the application's.
const LIBRARIES: &str = "ch.qos. com.amazonaws. com.azure. com.datastax. com.fasterxml. \
    com.github.benmanes. com.google.api. com.google.cloud. com.google.common. com.ibm.db2. \
    com.microsoft.sqlserver. com.mongodb. com.mysql. com.netflix. com.newrelic. com.rabbitmq. com.sun. \
    com.zaxxer. datadog. feign. groovy. io.github.resilience4j. io.grpc. io.lettuce. io.micrometer. \
    io.netty. io.opentelemetry. io.reactivex. jakarta. java. javax. jdk. kotlin. kotlinx. okhttp3. \
    okio. oracle. org.apache. org.aspectj. org.eclipse. org.elasticsearch. org.glassfish. org.h2. \
    org.hibernate. org.jboss. org.jooq. org.mariadb. org.mybatis. org.postgresql. org.redisson. \
    org.slf4j. org.springframework. reactor. redis.clients. retrofit2. scala. software.amazon. sun. \
    tools.jackson.";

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
    let at = frames.iter().position(Frame::is_applications)?;
    let under = frames[..at].iter().rfind(|it| !it.is_generated());
    let monitor = || awaits_monitor.then(|| "synchronized".to_owned());
    let under = under.map(Frame::name).or_else(monitor);
    Some(Wait::new(&frames[at].name(), under.as_deref()))
}

impl Frame<'_> {
    /// A proxy, or the class behind a lambda.
    fn is_generated(&self) -> bool {
        ["$$", "$Proxy", "$HibernateProxy"]
            .iter()
            .any(|mark| self.class_name.contains(mark))
    }

    fn is_applications(&self) -> bool {
        let mut libraries = LIBRARIES.split(' ');
        !self.is_generated() && !libraries.any(|package| self.class_name.starts_with(package))
    }

    /// `Class.method`, for the method in whose source a lambda stands: `lambda$fetch$0`.
    fn name(&self) -> String {
        let class = self.class_name.rsplit('.').next().unwrap_or_default();
        let is_anonymous = |name: &&str| name.chars().all(|c| c.is_ascii_digit());
        let class = class.rsplit('$').find(|it| !is_anonymous(it));
        let method = self.method_name.trim_start_matches("lambda$");
        let method = method.split('$').next().unwrap_or_default();
        format!("{}.{method}", class.unwrap_or_default())
    }
}
