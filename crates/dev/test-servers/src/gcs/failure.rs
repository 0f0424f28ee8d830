//! Error replies, and XML replies in general.

use quick_xml::escape::escape;
use serde_json::json;

use crate::serve::Reply;

pub(super) type Outcome<T = Reply> = Result<T, Failure>;

/// A status, a code and a message.
#[derive(Debug, Clone, Copy)]
pub(super) struct Failure(pub u16, pub &'static str, pub &'static str);

pub(super) const ACCESS_DENIED: Failure = Failure(403, "AccessDenied", "Access denied.");
pub(super) const NO_SUCH_UPLOAD: Failure = Failure(404, "NoSuchUpload", "No such upload.");

pub(super) fn invalid(why: &'static str) -> Failure {
    Failure(400, "InvalidArgument", why)
}

impl Failure {
    pub(super) fn in_xml(self) -> Reply {
        let fields = element("Code", self.1) + &element("Message", self.2);
        document(self.0, format!("<Error>{fields}</Error>"))
    }

    pub(super) fn in_json(self) -> Reply {
        let Self(status, code, message) = self;
        let reason = match code {
            "NoSuchBucket" | "NoSuchKey" | "NoSuchUpload" => "notFound".to_owned(),
            "PreconditionFailed" => "conditionNotMet".to_owned(),
            "AccessDenied" => "forbidden".to_owned(),
            "AuthenticationRequired" => "authError".to_owned(),
            "CrcMismatch" | "InvalidArgument" => "invalid".to_owned(),
            code => code[..1].to_lowercase() + &code[1..],
        };
        let errors = json!([{"domain": "global", "reason": reason, "message": message}]);
        let error = json!({"code": status, "message": message, "errors": errors});
        super::json::reply(status, &json!({"error": error}))
    }
}

pub(super) fn element(name: &str, text: impl ToString) -> String {
    format!("<{name}>{}</{name}>", escape(text.to_string()))
}

/// A 200 whose root element holds `content`.
pub(super) fn result(root: &str, content: &str) -> Reply {
    let namespace = "http://doc.s3.amazonaws.com/2006-03-01";
    document(
        200,
        format!("<{root} xmlns='{namespace}'>{content}</{root}>"),
    )
}

fn document(status: u16, root: String) -> Reply {
    Reply::new(status)
        .header("content-type", "application/xml; charset=UTF-8")
        .body(format!("<?xml version='1.0' encoding='UTF-8'?>{root}"))
}
