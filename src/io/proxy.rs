//! Which forward proxy an address is reached through. The rules are Go's, and so kubectl's; those of
//! the HTTP crates differ on loopback, ports, subdomains and malformed entries.

use std::{env, net::IpAddr};

use ipnet::IpNet;
use url::{Host, Url};

/// The proxy that the environment names for `target`. It may hold credentials.
pub fn from_environment(target: &Url) -> Result<Option<Url>, String> {
    choose(target, |name| env::var(name).ok())
}

/// An address with no scheme is an HTTP proxy's. The error quotes nothing of it.
pub fn parse(address: &str) -> Result<Url, &'static str> {
    let url = match address.contains("://") {
        true => Url::parse(address),
        false => Url::parse(&format!("http://{}", address.trim())),
    };
    let url = url.ok().filter(Url::has_host);
    let mut url = url.ok_or("is not an address such as http://proxy:3128")?;
    match url.scheme() {
        "http" | "https" => {}
        // Under either name, the proxy resolves the target.
        "socks5" | "socks5h" => {
            let port = url.port().unwrap_or(1080);
            (url.set_scheme("socks5h").and(url.set_port(Some(port))))
                .map_err(|()| "is not an address such as socks5://proxy:1080")?;
        }
        _ => return Err("must start with http://, https:// or socks5://"),
    }
    Ok(url)
}

fn choose(target: &Url, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Url>, String> {
    let either_case = |name: &str| {
        [name.to_owned(), name.to_lowercase()]
            .into_iter()
            .find_map(|name| Some((variable(&name).filter(|it| !it.trim().is_empty())?, name)))
    };
    let name = match target.scheme() {
        "https" => "HTTPS_PROXY",
        _ => "HTTP_PROXY",
    };
    let Some((address, name)) = either_case(name) else {
        return Ok(None);
    };
    let (exemptions, _) = either_case("NO_PROXY").unwrap_or_default();
    let is_exempt = |entry: &str| exempts(&entry.trim().to_lowercase(), target);
    if is_loopback(target) || exemptions.split(',').any(is_exempt) {
        return Ok(None);
    }
    let proxy = parse(&address).map_err(|cause| format!("{name} {cause}"))?;
    Ok(Some(proxy))
}

fn ip_of(target: &Url) -> Option<IpAddr> {
    match target.host()? {
        Host::Ipv4(ip) => Some(ip.into()),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
        Host::Domain(_) => None,
    }
}

fn is_loopback(target: &Url) -> bool {
    target.domain() == Some("localhost") || ip_of(target).is_some_and(|ip| ip.is_loopback())
}

/// Whether one entry of `NO_PROXY` covers `target`. A malformed entry covers nothing.
fn exempts(entry: &str, target: &Url) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip_of(target).is_some_and(|ip| network.contains(&ip));
    }
    let (host, port) = match entry.rsplit_once(':') {
        Some(parts) if entry.parse::<IpAddr>().is_err() => parts,
        _ => (entry, ""),
    };
    if host.is_empty() || (!port.is_empty() && port.parse().ok() != target.port_or_known_default())
    {
        return false;
    }
    if let Ok(ip) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return ip_of(target) == Some(ip.to_canonical());
    }
    let Some(domain) = target.domain() else {
        return false;
    };
    match host.strip_prefix("*.").or(host.strip_prefix('.')) {
        Some(parent) => domain.ends_with(&format!(".{parent}")),
        None => domain == host || domain.ends_with(&format!(".{host}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(target: &str, environment: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| {
            let found = environment.iter().find(|(key, _)| *key == name);
            found.map(|(_, value)| value.to_string())
        };
        Ok(choose(&target.parse().unwrap(), variable)?.map(String::from))
    }

    #[test]
    fn no_proxy_exempts_what_it_does_in_go() {
        for (target, list, exempt) in [
            ("api.example.com", "example.com", true),
            ("example.com", "example.com", true),
            ("notexample.com", "example.com", false),
            ("api.example.com", ".example.com", true),
            ("example.com", ".example.com", false),
            ("api.example.com", "*.example.com", true),
            ("example.com", "*.example.com", false),
            ("API.example.com", "a, ,,<local>,:80, Example.COM ,", true),
            ("example.com", "example.com:443", true),
            ("example.com:6443", "example.com:443", false),
            ("example.com", "https://example.com", false),
            ("example.com.", ",", false),
            ("example.com", "a,*", true),
            ("10.96.0.1", "10.96.0.1", true),
            ("10.96.0.1:6443", "10.96.0.1:6443", true),
            ("10.96.0.1", "10.96.0.1:6443", false),
            ("10.96.0.1", "10.96.7.7/12", true),
            ("10.112.0.1", "10.96.0.0/12", false),
            ("10.96.0.1", "10.*", false),
            ("[fd00::1]", "fd00::/8", true),
            ("[fd00::1]", "fd00:0::1", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::1]", "[fd00::1]:6443", false),
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]", "", true),
        ] {
            let environment = [("HTTPS_PROXY", "proxy:3128"), ("no_proxy", list)];
            let found = proxy(&format!("https://{target}"), &environment).unwrap();
            assert_eq!(found.is_none(), exempt, "{target} with {list}");
        }
    }

    #[test]
    fn the_scheme_picks_the_variable_and_upper_case_comes_first() {
        let environment = [
            ("HTTPS_PROXY", "socks5://upper"),
            ("https_proxy", "lower"),
            ("HTTP_PROXY", ""),
            ("http_proxy", "me:pw@plain:3128"),
        ];
        let found = |target| proxy(target, &environment).unwrap().unwrap();
        assert_eq!(found("https://api"), "socks5h://upper:1080");
        assert_eq!(found("http://api"), "http://me:pw@plain:3128/");
        let others = [("HTTP_PROXY", "a"), ("ALL_PROXY", "b")];
        assert_eq!(proxy("https://api", &others), Ok(None));
    }

    #[test]
    fn a_malformed_proxy_matters_only_where_it_is_needed_and_is_not_quoted() {
        let environment = [("https_proxy", "http://me:pw@proxy:port")];
        assert_eq!(proxy("https://localhost", &environment), Ok(None));
        assert_eq!(
            proxy("https://api", &environment).unwrap_err(),
            "https_proxy is not an address such as http://proxy:3128"
        );
    }
}
