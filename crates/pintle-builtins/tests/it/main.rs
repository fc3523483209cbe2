//! Decodes a certificate and a request made by OpenSSL, and expects what OpenSSL was told or prints.

use pintle_builtins::x509::decode;
use pintle_value::json;

const CERTIFICATE: &str = include_str!("certificate.pem");
const REQUEST: &str = include_str!("request.pem");

#[test]
fn certificates_and_requests_give_their_subject() {
    for pem in [CERTIFICATE, REQUEST, &CERTIFICATE.replace('\n', "\r\n")] {
        let decoded = decode(pem).unwrap();
        assert_eq!(decoded["Subject"]["CommonName"], "app.example");
        assert_eq!(decoded["Subject"]["Organization"], json!(["Example", "Ops"]));
        assert_eq!(
            decoded["Subject"]["Names"][0],
            json!({"Type": [2, 5, 4, 6], "Value": "NZ"})
        );
        assert_eq!(decoded["IPAddresses"], json!(["10.0.0.1"]));
        assert_eq!(decoded["URIs"][0]["Path"], "/app");
        assert_eq!(decoded.get("EmailAddresses"), Some(&json!(null)));
        assert!(decoded["PublicKey"]["N"].text().starts_with("23776562793058520719"));
    }
}

#[test]
fn a_certificate_gives_its_validity_and_uses() {
    let decoded = decode(CERTIFICATE).unwrap();
    let expected = json!({
        "NotAfter": "2027-01-24T14:56:24Z", "SerialNumber": 77, "Version": 3, "SignatureAlgorithm": 4,
        "KeyUsage": 33, "ExtKeyUsage": [2, 1], "IsCA": true, "MaxPathLen": -1,
    });
    for (field, value) in expected.entries() {
        assert_eq!(&decoded[field.as_str()], value, "{field}");
    }
}

#[test]
fn other_text_is_refused() {
    assert_eq!(decode("hello").unwrap_err().to_string(), "failed to decode PEM block");
    assert!(
        decode(&REQUEST.replace(" REQUEST", ""))
            .unwrap_err()
            .to_string()
            .starts_with("x509: malformed")
    );
}
