//! TLS settings for the clients of Prometheus and of metrics pages. The API server's client is kube's.
//!
//! They accept two things that curl does, and rustls alone does not: a server whose own certificate
//! is listed as trusted, as one from `openssl req -x509` would be, and a client's certificate of
//! X.509 version 1.

use std::{sync::Arc, time::Duration};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore,
    SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_parser::{certificate::X509Certificate, prelude::FromDer, time::ASN1Time};

/// Which servers a client trusts.
pub enum Trust {
    /// Servers that one of the system's authorities has signed.
    System,
    /// Servers that present one of these certificates, or that one of these has signed.
    Only(Vec<CertificateDer<'static>>),
}

impl Trust {
    /// Returns `None` if `pem` holds no certificate.
    pub fn from_pem(pem: &[u8]) -> Option<Self> {
        certificates(pem).map(Self::Only)
    }
}

/// A client's certificate and key, in PEM.
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

pub fn client_config(trust: &Trust, identity: Option<&Identity>) -> Result<ClientConfig, String> {
    let provider = provider();
    let algorithms = provider.signature_verification_algorithms;
    let verifier: Arc<dyn ServerCertVerifier> = match trust {
        Trust::System => Arc::new(
            rustls_platform_verifier::Verifier::new(provider.clone())
                .map_err(|error| format!("cannot load the system's authorities: {error}"))?,
        ),
        Trust::Only(certificates) => Arc::new(ListedCertificates::new(certificates, algorithms)),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    Ok(match identity {
        Some(identity) => {
            let key = SingleCertAndKey::from(identity.load(&provider)?);
            builder.with_client_cert_resolver(Arc::new(key))
        }
        None => builder.with_no_client_auth(),
    })
}

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring is the provider that kube is built with")]
    Arc::new(crypto::ring::default_provider())
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    (!found.is_empty()).then_some(found)
}

impl Identity {
    fn load(&self, provider: &CryptoProvider) -> Result<CertifiedKey, &'static str> {
        let chain = certificates(&self.certificate).ok_or("the client certificate is not PEM")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| "the client key is not an unencrypted PEM key")?;
        let key = (provider.key_provider.load_private_key(key)).map_err(
            |_| "the client key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
        )?;
        let certified = CertifiedKey::new(chain, key);
        // Any other error only means that rustls cannot parse the certificate. The server may accept it.
        match certified.keys_match() {
            Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err("the client key does not belong to the client certificate")
            }
            _ => Ok(certified),
        }
    }
}

/// The verifier for [`Trust::Only`].
#[derive(Debug)]
struct ListedCertificates {
    certificates: Vec<CertificateDer<'static>>,
    authorities: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ListedCertificates {
    fn new(
        certificates: &[CertificateDer<'static>],
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let mut authorities = RootCertStore::empty();
        authorities.add_parsable_certificates(certificates.iter().cloned());
        Self {
            certificates: certificates.to_vec(),
            authorities,
            algorithms,
        }
    }
}

impl ServerCertVerifier for ListedCertificates {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(presented)?;
        let (_, fields) =
            X509Certificate::from_der(presented).map_err(|_| CertificateError::BadEncoding)?;
        let is_listed = self.certificates.contains(presented);
        if is_listed {
            verify_validity(&fields, now)?;
        } else {
            let (roots, algorithms) = (&self.authorities, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )
            .map_err(|error| match fields.is_ca() {
                // `openssl req -x509` marks a certificate as an authority. rustls would complain of
                // that mark, although the remedy is to list the certificate.
                true => CertificateError::UnknownIssuer.into(),
                false => error,
            })?;
        }
        if !(is_listed && is_named_by_subject(&fields, name)) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn verify_validity(certificate: &X509Certificate, time: UnixTime) -> Result<(), CertificateError> {
    let unix = |time: ASN1Time| {
        UnixTime::since_unix_epoch(Duration::from_secs(time.timestamp().max(0) as u64))
    };
    let not_before = unix(certificate.validity().not_before);
    let not_after = unix(certificate.validity().not_after);
    if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else {
        Ok(())
    }
}

/// Unless asked for more, `openssl req -x509` names the server only as the subject's common name.
fn is_named_by_subject(certificate: &X509Certificate, name: &ServerName<'_>) -> bool {
    matches!(certificate.subject_alternative_name(), Ok(None))
        && (certificate.subject().iter_common_name())
            .filter_map(|common| common.as_str().ok())
            .any(|common| common.eq_ignore_ascii_case(&name.to_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `openssl req -x509 -days 30 -subj /CN=localhost`, so marked as an authority.
    const SELF_SIGNED: &str = "-----BEGIN CERTIFICATE-----
MIIBPDCB76ADAgECAhQO+r+VvKbYiTD1SbHY9mYbCQo/8zAFBgMrZXAwFDESMBAG
A1UEAwwJbG9jYWxob3N0MB4XDTI2MTIyNzA2NDkyMFoXDTI3MDEyNjA2NDkyMFow
FDESMBAGA1UEAwwJbG9jYWxob3N0MCowBQYDK2VwAyEAFRCYUqqp1gkcgQxvNdVO
LEp+k4YPyQRcicD2wMpf2WqjUzBRMB0GA1UdDgQWBBT5+K+OjNVd8Vz+znC+sa81
CxiykzAfBgNVHSMEGDAWgBT5+K+OjNVd8Vz+znC+sa81CxiykzAPBgNVHRMBAf8E
BTADAQH/MAUGAytlcANBAP9ICwXyfWyUNocBA/n8SR+48MYNG59jl8xXtiJPPKA2
Zs9v/GuyJWW47AtZk3R8y9O6Be2Zt5/s2S//QssqkA4=
-----END CERTIFICATE-----";
    const ISSUED: u64 = 1798354160;

    #[test]
    fn a_listed_certificate_is_trusted_only_while_it_is_valid() {
        let listed = certificates(SELF_SIGNED.as_bytes()).unwrap();
        let algorithms = provider().signature_verification_algorithms;
        let verifier = ListedCertificates::new(&listed, algorithms);
        let name = "localhost".try_into().unwrap();
        let on_day = |day: i64| {
            let now = Duration::from_secs(ISSUED.strict_add_signed(day * 86_400));
            let now = UnixTime::since_unix_epoch(now);
            let verified = verifier.verify_server_cert(&listed[0], &[], &name, &[], now);
            verified.map_err(|error| error.to_string())
        };
        assert!(on_day(-1).unwrap_err().contains("not valid yet"));
        assert!(on_day(29).is_ok());
        assert!(on_day(31).unwrap_err().contains("expired"));
    }
}
