//! Hides the operator's sidecar from whatever looks for the application's ports.

use crate::policy::DeclaredPort;
use crate::policy::sidecar::{
    APPLICATION_PORT_NAME, CONTROL_PORT, CONTROL_PORT_NAME, TRAFFIC_PORT,
};

/// Gives the ports as they were before the sidecar was added, so that queue probes and reads of metrics do
/// not pass through the sidecar. Also gives the name that the sidecar has taken over.
pub fn without_sidecar(mut ports: Vec<DeclaredPort>) -> (Box<[DeclaredPort]>, Option<Box<str>>) {
    let has_name = |port: &DeclaredPort, name| port.name.as_deref() == Some(name);
    let is_control =
        |port: &DeclaredPort| port.number == CONTROL_PORT && has_name(port, CONTROL_PORT_NAME);
    let traffic = ports.iter().find(|port| port.number == TRAFFIC_PORT);
    let taken = traffic
        .and_then(|port| port.name.clone())
        .filter(|_| ports.iter().any(is_control));
    if taken.is_some() {
        ports.retain(|port| ![TRAFFIC_PORT, CONTROL_PORT].contains(&port.number));
        for port in ports
            .iter_mut()
            .filter(|port| has_name(port, APPLICATION_PORT_NAME))
        {
            port.name.clone_from(&taken);
        }
    }
    (ports.into(), taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_application_gets_its_ports_name_back() {
        let ports = |all: &[(&str, u16)]| {
            let port = |&(name, number): &(&str, u16)| DeclaredPort {
                name: Some(name.into()),
                number,
            };
            Vec::from_iter(all.iter().map(port))
        };
        let with_sidecar = ports(&[
            ("unstarve-app", 8080),
            ("metrics", 9090),
            ("http", 15480),
            ("unstarve-ctl", 15481),
        ]);
        let original = ports(&[("http", 8080), ("metrics", 9090)]);
        assert_eq!(
            without_sidecar(with_sidecar),
            (original.into(), Some("http".into()))
        );
        let coincidence = ports(&[("http", 15480)]);
        assert_eq!(
            without_sidecar(coincidence.clone()),
            (coincidence.into(), None)
        );
    }
}
