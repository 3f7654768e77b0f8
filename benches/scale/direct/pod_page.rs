//! A .NET pod's page as OpenTelemetry's exporter writes it: some 20 kB, most of it histograms.

use std::fmt::{self, Write};

use super::Life;

const RUNTIME: &str = r#"otel_scope_name="System.Runtime""#;
const HOSTING: &str =
    r#"otel_scope_name="Microsoft.AspNetCore.Hosting",http_request_method="GET",url_scheme="http""#;
const ROUTES: [&str; 5] = ["/", "/orders", "/orders/{id}", "/cart", "/healthz"];
const BOUNDS: [&str; 15] = [
    "0.005", "0.01", "0.025", "0.05", "0.075", "0.1", "0.25", "0.5", "0.75", "1", "2.5", "5",
    "7.5", "10", "+Inf",
];
/// The index of the first bucket that holds a request of 400 ms.
const USUAL_BOUND: usize = 7;

pub fn render(life: Life) -> String {
    let mut text = String::with_capacity(24_000);
    write(&mut text, life).unwrap();
    text
}

fn write(text: &mut String, Life { calm, starved }: Life) -> fmt::Result {
    let requests = (10.0 * calm + 20.0 * starved) as u64;
    let queue = if starved > 0.0 { 200 } else { 0 };
    let seconds = (calm + starved) as u64;
    for (name, kind, value) in [
        ("assembly_count", "gauge", 142),
        ("exceptions_total", "counter", 3),
        ("gc_collections_total", "counter", seconds / 10),
        (
            "gc_heap_total_allocated_bytes_total",
            "counter",
            requests << 14,
        ),
        ("gc_last_collection_heap_size_bytes", "gauge", 30 << 20),
        ("jit_compiled_methods_total", "counter", 9000),
        ("monitor_lock_contentions_total", "counter", requests / 50),
        ("process_cpu_count", "gauge", 1),
        ("process_memory_working_set_bytes", "gauge", 100 << 20),
        ("thread_pool_queue_length_total", "counter", queue),
        ("thread_pool_thread_count_total", "counter", 8),
        ("thread_pool_work_item_count_total", "counter", requests),
        ("timer_count", "gauge", 4),
    ] {
        writeln!(text, "# TYPE dotnet_{name} {kind}")?;
        writeln!(text, "dotnet_{name}{{{RUNTIME}}} {value}")?;
    }
    let name = "http_server_active_requests";
    writeln!(text, "# TYPE {name} gauge")?;
    writeln!(text, "{name}{{{HOSTING}}} {}", fastrand::u8(2..6))?;

    let name = "http_server_request_duration_seconds";
    writeln!(text, "# TYPE {name} histogram")?;
    let count = requests / ROUTES.len() as u64;
    for route in ROUTES {
        let labels = format!(
            r#"{HOSTING},http_response_status_code="200",http_route="{route}",network_protocol_version="1.1""#
        );
        for (index, bound) in BOUNDS.iter().enumerate() {
            let within = if index < USUAL_BOUND { 0 } else { count };
            writeln!(text, r#"{name}_bucket{{{labels},le="{bound}"}} {within}"#)?;
        }
        writeln!(text, "{name}_sum{{{labels}}} {}", count as f64 * 0.4)?;
        writeln!(text, "{name}_count{{{labels}}} {count}")?;
    }
    Ok(())
}
