//! The results beside their targets.

use std::fmt;

use crate::direct::Pages;

#[derive(Default)]
pub struct Report(Vec<Row>);

struct Row {
    name: &'static str,
    result: f64,
    /// The highest value that meets the target.
    target: Option<f64>,
}

impl Report {
    pub fn add(&mut self, name: &'static str, result: f64) {
        self.0.push(Row {
            name,
            result,
            target: None,
        });
    }

    pub fn check(&mut self, name: &'static str, result: f64, target: f64) {
        self.0.push(Row {
            name,
            result,
            target: Some(target),
        });
    }

    /// What the reading costs a pod and a proxy. Neither may grow with the fleet.
    pub fn add_reads(&mut self, pages: &Pages) {
        let (pods, proxies) = pages.take_rates();
        let reply = pages.reply_time().as_secs_f64();
        // One in 15 s. Two reads are a little closer than that if the first was late.
        self.check("Reads of a pod in 15 s, mean", 15.0 * pods.mean, 1.05);
        self.add("Reads of a pod in 15 s, most", 15.0 * pods.highest);
        self.check(
            "Pods and proxies not read",
            (pods.unread + proxies.unread) as f64,
            0.0,
        );
        self.add("A proxy's page, MB", pages.page_bytes as f64 / 1e6);
        self.add("A proxy's reply, seconds", reply);
        self.add("Reads of a proxy a second, most", proxies.highest);
        self.check("A proxy's cost, cores", proxies.highest * reply, 0.05);
    }

    pub fn has_missed(&self) -> bool {
        self.0.iter().any(Row::is_missed)
    }
}

impl Row {
    fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| self.result > target)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<36}{:>10}{:>10}", "Measure", "Result", "Target")?;
        for row @ Row {
            name,
            result,
            target,
        } in &self.0
        {
            let target = target.map_or(String::new(), |target| format!("{target:>10.2}"));
            let mark = if row.is_missed() { "  missed" } else { "" };
            writeln!(f, "{name:<36}{result:>10.3}{target}{mark}")?;
        }
        Ok(())
    }
}
