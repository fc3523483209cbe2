//! Notary signatures under authorities that revoke, with stand-ins for their OCSP responders and CRLs.

use pintle_value::json;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, CrlDistributionPoint,
    CrlIssuingDistributionPoint, CustomExtension, DnType, ExtendedKeyUsagePurpose, IsCa, KeyIdMethod, KeyPair,
    RevocationReason, RevokedCertParams, SigningKey, date_time_ymd,
};
use x509_cert::der::asn1::{BitString, GeneralizedTime, Ia5String, ObjectIdentifier, OctetString};
use x509_cert::der::{DateTime, Decode, Encode};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::AccessDescription;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::spki::AlgorithmIdentifierOwned;
use x509_ocsp::{
    BasicOcspResponse, CertStatus, OcspRequest, OcspResponse, ResponderId, ResponseData, RevokedInfo, SingleResponse,
    Version,
};

use super::notary::Notary;
use super::server::Server;
use super::world::{Cluster, rule};

const SERIAL: u64 = 0x80;
const REVOKED: &[&str] = &["fail", "was revoked at 2020-01-01"];

type Authority = CertifiedIssuer<'static, KeyPair>;

/// A registry that also serves the CRL `/crl` and the responder `/ocsp` of one root.
struct Pki {
    server: Server,
    root: Authority,
}

fn named(name: &str, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = if is_ca {
        IsCa::Ca(BasicConstraints::Unconstrained)
    } else {
        IsCa::NoCa
    };
    params
}

fn root() -> Authority {
    CertifiedIssuer::self_signed(named("root", true), KeyPair::generate().unwrap()).unwrap()
}

fn list(revoked: &[(u64, RevocationReason)]) -> CertificateRevocationListParams {
    let entry = |&(serial, reason): &(u64, _)| RevokedCertParams {
        serial_number: serial.into(),
        revocation_time: date_time_ymd(2020, 1, 1),
        reason_code: Some(reason),
        invalidity_date: None,
    };
    CertificateRevocationListParams {
        this_update: date_time_ymd(2020, 1, 1),
        next_update: date_time_ymd(2999, 1, 1),
        crl_number: 7.into(),
        issuing_distribution_point: None,
        revoked_certs: revoked.iter().map(entry).collect(),
        key_identifier_method: KeyIdMethod::Sha256,
    }
}

fn revoking() -> CertificateRevocationListParams {
    list(&[(SERIAL, RevocationReason::KeyCompromise)])
}

fn year(year: u16) -> x509_ocsp::OcspGeneralizedTime {
    GeneralizedTime::from(DateTime::new(year, 1, 1, 0, 0, 0).unwrap()).into()
}

fn revoked() -> CertStatus {
    CertStatus::Revoked(RevokedInfo {
        revocation_time: year(2020),
        revocation_reason: None,
    })
}

impl Pki {
    fn new() -> Self {
        Self {
            server: Server::start(),
            root: root(),
        }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.host)
    }

    /// A certificate that names these services.
    fn revocable(&self, is_ca: bool, services: &[&str]) -> CertificateParams {
        let mut params = named("revocable", is_ca);
        params.serial_number = Some(SERIAL.into());
        for path in services {
            if *path != "/ocsp" {
                params.crl_distribution_points.push(CrlDistributionPoint {
                    uris: vec![self.url(path)],
                });
                continue;
            }
            let access = vec![AccessDescription {
                access_method: ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.48.1"),
                access_location: GeneralName::UniformResourceIdentifier(Ia5String::new(&self.url(path)).unwrap()),
            }];
            let extension = CustomExtension::from_oid_content(&[1, 3, 6, 1, 5, 5, 7, 1, 1], access.to_der().unwrap());
            params.custom_extensions.push(extension);
        }
        params
    }

    fn sign(&self, services: &[&str]) -> Notary {
        let notary = Notary::issued(&self.revocable(false, services), &[&self.root]);
        notary.sign(&self.server, &self.server.image("1"));
        notary
    }

    fn publish(&self, path: &str, list: &CertificateRevocationListParams) {
        self.server
            .put(path, list.signed_by(&self.root).unwrap().der().to_vec());
    }

    /// Publishes a list with one more extension.
    fn publish_with(
        &self,
        path: &str,
        list: &CertificateRevocationListParams,
        id: &str,
        value: Vec<u8>,
        critical: bool,
    ) {
        let mut list = x509_cert::crl::CertificateList::from_der(list.signed_by(&self.root).unwrap().der()).unwrap();
        let extension = Extension {
            extn_id: id.parse().unwrap(),
            critical,
            extn_value: OctetString::new(value).unwrap(),
        };
        list.tbs_cert_list.crl_extensions.as_mut().unwrap().push(extension);
        let signature = self.root.key().sign(&list.tbs_cert_list.to_der().unwrap()).unwrap();
        list.signature = BitString::from_bytes(&signature).unwrap();
        self.server.put(path, list.to_der().unwrap());
    }

    /// Makes the responder say "good" of whatever it is asked, but for `change`.
    fn respond(&self, signer: &Authority, change: fn(&mut SingleResponse)) {
        let key = KeyPair::from_pem(&signer.key().serialize_pem()).unwrap();
        let certificate = x509_cert::Certificate::from_der(signer.der()).unwrap();
        self.server.intercept(move |asked| {
            let mut single = SingleResponse {
                cert_id: OcspRequest::from_der(&asked.bytes)
                    .ok()?
                    .tbs_request
                    .request_list
                    .remove(0)
                    .req_cert,
                cert_status: CertStatus::good(),
                this_update: year(2020),
                next_update: Some(year(2999)),
                single_extensions: None,
            };
            change(&mut single);
            let data = ResponseData {
                version: Version::V1,
                responder_id: ResponderId::ByName(certificate.tbs_certificate.subject.clone()),
                produced_at: year(2020),
                responses: vec![single],
                response_extensions: None,
            };
            let answer = BasicOcspResponse {
                signature: BitString::from_bytes(&key.sign(&data.to_der().unwrap()).unwrap()).unwrap(),
                signature_algorithm: AlgorithmIdentifierOwned {
                    oid: "1.2.840.10045.4.3.2".parse().unwrap(),
                    parameters: None,
                },
                tbs_response_data: data,
                certs: Some(vec![certificate.clone()]),
            };
            Some((
                200,
                String::new(),
                OcspResponse::successful(answer).unwrap().to_der().unwrap(),
            ))
        });
    }

    fn trusting(&self, pem: &str) -> Cluster {
        let attestors = format!("attestors: [{{entries: [{{certificates: {{cert: {pem:?}}}}}]}}]");
        Cluster::new(&[rule("p", &format!("type: Notary, useCache: false, {attestors}"))])
    }

    fn image(&self) -> String {
        format!("{}/app:1", self.server.host)
    }

    #[track_caller]
    fn expect(&self, parts: &[&str]) {
        self.trusting(&self.root.pem()).expect(&self.image(), parts);
    }

    #[track_caller]
    fn expect_unknown(&self, cause: &str) {
        self.expect(&[
            "error",
            "it is unknown whether the certificate of \"CN=revocable\" is revoked",
            cause,
        ]);
    }
}

#[test]
fn a_list_counts_if_it_is_the_issuers_current_and_for_this_certificate() {
    let pki = Pki::new();
    pki.sign(&["/crl"]);
    pki.expect_unknown("404");
    pki.publish("/crl", &revoking());
    pki.expect(REVOKED);
    pki.publish("/crl", &list(&[(SERIAL + 1, RevocationReason::KeyCompromise)]));
    pki.expect(&["pass"]);

    pki.server
        .put("/crl", list(&[]).signed_by(&root()).unwrap().der().to_vec());
    pki.expect_unknown("not signed by the certificate's issuer");
    pki.publish(
        "/crl",
        &CertificateRevocationListParams {
            next_update: date_time_ymd(2021, 1, 1),
            ..list(&[])
        },
    );
    pki.expect_unknown("expired at 2021-01-01");
    pki.publish_with("/crl", &list(&[]), "1.2.3", vec![5, 0], true);
    pki.expect_unknown("unknown extension 1.2.3");
    let part = |path| {
        let distribution_point = CrlDistributionPoint {
            uris: vec![pki.url(path)],
        };
        let scope = Some(CrlIssuingDistributionPoint {
            distribution_point,
            scope: None,
        });
        pki.publish(
            "/crl",
            &CertificateRevocationListParams {
                issuing_distribution_point: scope,
                ..list(&[])
            },
        );
    };
    part("/other");
    pki.expect_unknown("for other certificates");
    part("/crl");
    pki.expect(&["pass"]);
}

#[test]
fn every_list_and_its_delta_is_read() {
    use x509_cert::ext::pkix::crl::dp::DistributionPoint;
    use x509_cert::ext::pkix::name::DistributionPointName;
    let pki = Pki::new();
    pki.sign(&["/first", "/crl"]);
    pki.publish("/crl", &list(&[]));
    pki.expect_unknown("/first answered 404");
    pki.publish("/crl", &revoking());
    pki.expect(REVOKED);

    pki.publish("/first", &list(&[]));
    let name = GeneralName::UniformResourceIdentifier(Ia5String::new(&pki.url("/delta")).unwrap());
    let point = Some(DistributionPointName::FullName(vec![name]));
    let freshest = vec![DistributionPoint {
        distribution_point: point,
        reasons: None,
        crl_issuer: None,
    }];
    let base = |list| pki.publish_with("/crl", &list, "2.5.29.46", freshest.to_der().unwrap(), false);
    let delta = |list, base: u8| pki.publish_with("/delta", &list, "2.5.29.27", base.to_der().unwrap(), true);
    base(list(&[]));
    pki.expect_unknown("/delta answered 404");
    delta(revoking(), 7);
    pki.expect(REVOKED);
    delta(list(&[]), 8);
    pki.expect_unknown("the delta is for another list");
    base(list(&[(SERIAL, RevocationReason::CertificateHold)]));
    delta(list(&[]), 7);
    pki.expect(REVOKED);
    delta(list(&[(SERIAL, RevocationReason::RemoveFromCrl)]), 7);
    pki.expect(&["pass"]);
}

#[test]
fn a_responder_counts_if_the_issuer_vouches_for_a_current_answer() {
    let pki = Pki::new();
    pki.sign(&["/ocsp"]);
    let responder = |purpose, issuer: &Authority| {
        let mut params = named("responder", false);
        params.extended_key_usages = vec![purpose];
        CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), issuer).unwrap()
    };
    for signer in [&pki.root, &responder(ExtendedKeyUsagePurpose::OcspSigning, &pki.root)] {
        pki.respond(signer, |_| {});
        pki.expect(&["pass"]);
        pki.respond(signer, |single| single.cert_status = revoked());
        pki.expect(REVOKED);
    }
    for stranger in [
        root(),
        responder(ExtendedKeyUsagePurpose::OcspSigning, &root()),
        responder(ExtendedKeyUsagePurpose::CodeSigning, &pki.root),
    ] {
        pki.respond(&stranger, |_| {});
        pki.expect_unknown("not signed by the certificate's issuer");
    }
    pki.respond(&pki.root, |single| single.cert_status = CertStatus::unknown());
    pki.expect_unknown("does not know the certificate");
    pki.respond(&pki.root, |single| single.cert_id.serial_number = 1_u8.into());
    pki.expect_unknown("about another certificate");
    pki.respond(&pki.root, |single| single.next_update = Some(year(2021)));
    pki.expect_unknown("expired at 2021");
    pki.respond(&pki.root, |single| single.next_update = None);
    pki.expect_unknown("expired at 2020");
    pki.respond(&pki.root, |single| single.this_update = year(2998));
    pki.expect_unknown("not valid before 2998");
}

#[test]
fn the_list_stands_in_for_the_responder_and_only_a_decision_is_kept() {
    let pki = Pki::new();
    pki.sign(&["/ocsp", "/crl"]);
    let cluster = pki.trusting(&pki.root.pem());
    cluster.expect(&pki.image(), &["error", "OCSP: ", "CRL: "]);
    pki.publish("/crl", &revoking());
    cluster.expect(&pki.image(), REVOKED);
    pki.server.take_log();
    cluster.expect(&pki.image(), REVOKED);
    assert!(pki.server.take_log().iter().all(|path| path.starts_with("/v2/")));
}

#[test]
fn an_intermediate_and_a_signer_that_the_policy_names_can_be_revoked() {
    let pki = Pki::new();
    pki.publish("/crl", &revoking());
    let named_signer = pki.sign(&["/crl"]);
    pki.trusting(&named_signer.certificate.pem())
        .expect(&pki.image(), REVOKED);
    Notary {
        issuers: Vec::new(),
        ..named_signer
    }
    .sign(&pki.server, &pki.server.image("1"));
    pki.expect(REVOKED);

    let key = KeyPair::generate().unwrap();
    let intermediate = CertifiedIssuer::signed_by(pki.revocable(true, &["/crl"]), key, &pki.root).unwrap();
    Notary::issued(&named("signer", false), &[&intermediate, &pki.root]).sign(&pki.server, &pki.server.image("1"));
    pki.expect(REVOKED);
}

#[test]
fn a_good_signature_counts_beside_one_whose_status_is_unknown() {
    let pki = Pki::new();
    let kind = "application/vnd.cncf.notary.signature";
    let digest = pki.server.image("1");
    let listed = [&["/absent"][..], &[]]
        .map(|services| json!({"digest": pki.sign(services).sign(&pki.server, &digest), "artifactType": kind}));
    pki.server.put(
        &format!("/v2/app/referrers/{digest}"),
        json!({"manifests": listed}).to_string(),
    );
    pki.expect(&["pass"]);
    assert!(pki.server.take_log().contains(&"/absent".to_owned()));
}
