//! Writes a replica count or an autoscaler's minimum, and the label that says how to undo that.

use std::time::{Duration, Instant};

use kube::api::Patch;
use serde_json::json;

use super::{
    change::Write,
    editor::Editor,
    ownership::FieldOwnership,
    perform::perform,
    writer::{Address, WriteError, Writer},
};
use crate::{
    cluster::{Caches, LastScale, Workload},
    decide::CountWrite,
    observe::CountObject,
    policy::{Reason, marks::RAISED_LABEL},
};

/// After the API server has refused a workload's label, how long the operator scales without the
/// label.
const AFTER_REFUSAL: Duration = Duration::from_secs(300);

/// Writes one policy's counts, and remembers the last write from pass to pass.
#[derive(Default)]
pub struct ReplicaWriter {
    pub last_scale: LastScale,
    refused_at: Option<Instant>,
}

impl ReplicaWriter {
    /// Fails if the object has changed since it was read.
    pub(super) async fn write(
        &mut self,
        write: &CountWrite,
        holder: &CountObject,
        namespace: &str,
        writer: &Writer,
        caches: &Caches,
    ) -> Result<(), WriteError> {
        let ownership = if write.label.is_some() {
            FieldOwnership::Suspended
        } else {
            FieldOwnership::Restored
        };
        match holder {
            CountObject::Autoscaler(autoscaler) => {
                let label = write.label.map(|label| label.to_string());
                let mut patch = json!({"metadata": {"labels": {RAISED_LABEL: label}}});
                if write.label.is_some() || write.value != write.count.value {
                    patch["spec"][autoscaler.field()] =
                        json!((!write.is_unset).then_some(write.value));
                }
                let (kind, object) = autoscaler.object();
                perform(
                    &Write::patch(kind, object, patch, Some(ownership)),
                    writer,
                    caches,
                )
                .await
            }
            CountObject::Workload(workload) => {
                let address = Address {
                    resource: workload.resource(),
                    namespace,
                    name: &write.count.target.name,
                    subresource: None,
                };
                self.write_workload(write, workload, Editor { writer, address }, ownership)
                    .await
            }
        }
    }

    /// Writes the label before the count rises, and removes it only after the count is back. An
    /// operator with only the right to the scale subresource still scales the workload.
    async fn write_workload(
        &mut self,
        write: &CountWrite,
        workload: &Workload,
        editor: Editor<'_>,
        ownership: FieldOwnership,
    ) -> Result<(), WriteError> {
        let mut version = workload.version.to_string();
        self.refused_at.take_if(|at| at.elapsed() > AFTER_REFUSAL);
        if self.refused_at.is_none() {
            let label = write
                .label
                .map(|label| json!({"metadata": {"labels": {RAISED_LABEL: label.to_string()}}}));
            let replicas = ["spec", "replicas"].map(String::from).into();
            match editor
                .prepare(&version, &label.unwrap_or(json!({})), replicas)
                .await
            {
                Ok(live) => {
                    version = live.version().to_owned();
                    workload.absorb(&live.raw);
                }
                Err(WriteError::Failed(problem))
                    if matches!(problem.reason, Reason::Forbidden | Reason::WriteRefused) =>
                {
                    tracing::warn!(
                        namespace = editor.address.namespace,
                        "the workload cannot be labelled, so it is scaled without a label and unstarve owns spec.replicas: {problem}"
                    );
                    self.refused_at = Some(Instant::now());
                }
                Err(error) => return Err(error),
            }
        }
        if write.value != write.count.value {
            let scale = Address {
                subresource: Some("scale"),
                ..editor.address
            };
            let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": write.value}});
            let answer = editor.writer.patch(&scale, &Patch::Merge(patch)).await?;
            self.last_scale.absorb(&write.count.target, &answer);
        }
        if self.refused_at.is_none() {
            let removals = match ownership {
                FieldOwnership::Suspended => json!({}),
                FieldOwnership::Restored => json!({"metadata": {"labels": {RAISED_LABEL: null}}}),
            };
            workload.absorb(&editor.finish(&removals, ownership).await?);
        }
        Ok(())
    }
}
