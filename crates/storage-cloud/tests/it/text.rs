//! Foreign text stays text in XML, URLs and headers.

use bytes::Bytes;
use storage_cloud::{Element, checksum, wire, xml};
use storage_core::{ErrorKind, Payload, Version};

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 500_000;

fn awkward_texts() -> impl Iterator<Item = String> {
    let alphabet: Vec<char> = " \t\r\n<>&;#\"'%+*,/.]a1ä\u{1}\u{85}\u{2028}🦀"
        .chars()
        .collect();
    let mut random = fastrand::Rng::with_seed(11);
    (0..3000).map(move |_| {
        let length = random.usize(..8);
        (0..length)
            .map(|_| alphabet[random.usize(..alphabet.len())])
            .collect()
    })
}

#[test]
fn any_text_survives_xml_exactly() {
    for text in awkward_texts() {
        let document = format!("<Key>{}</Key>", xml::escape(&text));
        assert_eq!(Element::parse(document.as_bytes()).unwrap().text(), text);
    }
}

#[test]
fn documents_are_read_as_stores_write_them() {
    let document = "\u{feff}  <?xml version='1.0'?>\n<s3:List xmlns:s3='x'><!-- c -->\
        <Name Encoded='a&amp;b'> &#x1;&#13;<![CDATA[<&>]]> </Name>\
        <Size> 7 </Size><Empty/><More>True</More></s3:List>\n";
    let root = Element::parse(document.as_bytes()).unwrap();
    assert_eq!(root.name(), "List");
    let name = root.child("Name").unwrap();
    assert_eq!(name.text(), " \u{1}\r<&> ");
    assert_eq!(name.attribute("Encoded"), Some("a&b"));
    assert_eq!(root.number("Size").unwrap(), Some(7));
    assert_eq!(root.number("Empty").unwrap(), None);
    assert_eq!(root.number("More").unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn malformed_and_oversized_documents_are_corrupt() {
    let nested = |depth| "<a>".repeat(depth) + &"</a>".repeat(depth);
    assert!(Element::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
    for document in [
        nested(MAX_DEPTH + 1),
        nested(1_000_000),
        format!("<a>{}</a>", "<b/>".repeat(MAX_NODES)),
        "<!DOCTYPE a [<!ENTITY x 'y'>]><a>&x;</a>".into(),
        "<a>&unknown;</a>".into(),
        "<a>&#xD800;</a>".into(),
        "<a></b>".into(),
        "<a/><a/>".into(),
        "<a/>more".into(),
        "{}".into(),
    ] {
        let error = Element::parse(document.as_bytes()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{document:.40}");
    }
}

#[test]
fn any_key_survives_a_url_or_is_refused() {
    for key in awkward_texts().chain(["a/../b".into(), "./a".into(), "a//b".into()]) {
        let has_dot_segment = key.split('/').any(|part| part == "." || part == "..");
        match wire::escape_key(&key) {
            Ok(path) => {
                let url = url::Url::parse(&format!("http://h/{path}")).unwrap();
                assert_eq!(wire::unescape(&url.path()[1..]), Some(key));
            }
            Err(error) => assert!(has_dot_segment && error.kind() == ErrorKind::InvalidLocation),
        }
    }
}

#[test]
fn any_version_is_one_entity_tag() {
    for text in awkward_texts() {
        let tag = wire::bare_etag(&Version::new(&text));
        let is_plain = |c: char| c.is_ascii_graphic() && !"\",*".contains(c);
        assert!(!tag.is_empty() && tag.chars().all(is_plain), "{text:?}");
    }
    for etag in ["\"9a-2\"", "9a-2", "W/\"9a-2\""] {
        assert_eq!(wire::etag(&wire::version(etag).unwrap()), "\"9a-2\"");
    }
    assert_eq!(wire::version("\"\""), None);
}

#[tokio::test]
async fn checksums_match_their_published_values_across_pieces() {
    let digits: Payload = ["1234", "56789"].map(Bytes::from).into_iter().collect();
    assert_eq!(checksum::crc32c(&digits).await, 0xe306_9283);
    assert_eq!(checksum::md5(&digits).await, "JfnnlDI7RTiF9RgfG2JNCw==");
    let million: Payload = std::iter::repeat_n(Bytes::from(vec![b'a'; 1000]), 1000).collect();
    assert_eq!(checksum::md5(&million).await, "dwfWrk4CfHDuoqk1wilvIQ==");
}
