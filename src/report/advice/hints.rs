//! What differs by runtime. `docs/on-call.md` says more about each.

use crate::policy::Runtime::{self, *};

/// How to see which calls hold the threads.
pub fn find_blocking(runtime: Option<Runtime>) -> &'static str {
    match runtime {
        Some(DotNet) => {
            "That is the mark of a blocking call in `Task.Run`, or of `.Result`, `.Wait()` or \
             `.GetAwaiter().GetResult()`. Under load, run `dotnet-stack report -p PID`: the frame \
             that most pool threads share is the call to fix."
        }
        Some(DotNetFramework) => {
            "That is the mark of a synchronous action, of a blocking call in `Task.Run`, or of \
             `.Result` or `.Wait()`. Under load, take a dump of w3wp with `procdump -ma PID`: the \
             frame that most threads share in Visual Studio's Parallel Stacks is the call to fix."
        }
        Some(Tomcat) => {
            "Under load, run `jcmd PID Thread.print`: the frame that most `http-nio-*-exec-*` \
             threads share is the call to fix."
        }
        Some(Jetty) => {
            "Under load, run `jcmd PID Thread.print`: the frame that most `qtp*` threads share is \
             the call to fix."
        }
        Some(Puma) => {
            "Under load, send `SIGPWR` to a worker of Puma 8, or in single mode run \
             `pumactl thread-backtraces`, which in cluster mode shows only the master: the frame \
             that most threads share is the call to fix."
        }
        Some(PhpFpm) => {
            "Set `request_slowlog_timeout` and `slowlog`, which need `SYS_PTRACE`: the frame that \
             most entries share is the call to fix."
        }
        Some(Gunicorn) => {
            "Under load, run `py-spy dump --pid PID` on a few workers: the frame that most share \
             is the call to fix."
        }
        Some(Node) => {
            "Run with `--trace-sync-io` to see synchronous calls, and with `--cpu-prof` to see \
             what else holds the event loop."
        }
        None => {
            "Take a thread dump under load: the frame that most threads share is the call to fix."
        }
    }
}

/// How to see where one pod hangs.
pub fn dump(runtime: Option<Runtime>) -> &'static str {
    match runtime {
        Some(DotNet) => "dump its threads with `dotnet-stack report -p PID`",
        Some(DotNetFramework) => "dump w3wp with `procdump -ma PID`",
        Some(Tomcat | Jetty) => "dump its threads with `jcmd PID Thread.print`",
        Some(Puma) => {
            "send `SIGPWR` to a worker, or in single mode run `pumactl thread-backtraces`"
        }
        Some(PhpFpm) => "read its `slowlog`",
        Some(Gunicorn) => "dump a worker with `py-spy dump --pid PID`",
        Some(Node) => "send it `SIGUSR1`, and pause it with `node inspect -p PID`",
        None => "dump its threads",
    }
}

/// How to wait without running out of threads.
pub fn cure(runtime: Option<Runtime>) -> &'static str {
    match runtime {
        Some(DotNet | DotNetFramework) => {
            "Await each I/O call's asynchronous form from the endpoint down, and drop the \
             `Task.Run`, `.Result` and `.Wait()` around it. A request that waits then holds no \
             thread."
        }
        Some(Tomcat | Jetty) => {
            "Put a timeout on every outbound call, and move to virtual threads (in Spring Boot, \
             `spring.threads.virtual.enabled=true`) or raise the pool's maximum."
        }
        Some(Puma) => {
            "Put a timeout on every outbound call, move slow ones to a background job, and raise \
             `threads` together with the database pool."
        }
        Some(PhpFpm) => {
            "Put a timeout on every outbound call, move slow ones to a queue, and raise \
             `pm.max_children` as far as memory allows."
        }
        Some(Gunicorn) => {
            "Put a timeout on every outbound call, and let a worker wait for several at once, with \
             `--threads` or an asynchronous worker class."
        }
        Some(Node) => {
            "Replace `*Sync` calls with their promise forms. If file, DNS or crypto work queues, \
             raise `UV_THREADPOOL_SIZE`."
        }
        None => "Move the calls that wait to asynchronous I/O, or give the pool more threads.",
    }
}

/// How to make independent calls at the same time.
pub fn overlap(runtime: Option<Runtime>) -> &'static str {
    match runtime {
        Some(DotNet | DotNetFramework) => "Start independent calls together with `Task.WhenAll`.",
        Some(Tomcat | Jetty) => "Start independent calls together with `CompletableFuture.allOf`.",
        Some(PhpFpm) => "Start independent calls together with `curl_multi_exec`.",
        Some(Node) => "Start independent calls together with `Promise.all`.",
        Some(Puma | Gunicorn) | None => "Start independent calls together.",
    }
}
