//! boto3 and we are given the same files and variables, and must sign a request to the same URL,
//! for the same region, with the same key. `cases.txt` has each case, and says which may differ.
//!
//! No request reaches a store. Each host is behind a proxy on loopback, which plays the token
//! services, and the metadata service is off.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use storage_io::{PresignMethod, Storage};
use storage_test_servers::{Reply, Request, Scripted, child, external};
use tempfile::TempDir;
use url::Url;

const TEST: &str = "servers::settings::we_find_what_boto3_finds_or_refuse_by_name";
const EXPIRY: &str = "2999-01-01T00:00:00Z";

struct Case {
    title: &'static str,
    verdict: Option<(&'static str, &'static str)>,
    home: TempDir,
    variables: BTreeMap<String, String>,
    proxy: Scripted,
}

impl Case {
    fn new(text: &'static str) -> Self {
        let (heading, body) = text.split_once('\n').unwrap();
        let (title, verdict) = heading.split_once(" | ").unwrap_or((heading, ""));
        let (home, proxy) = (TempDir::new().unwrap(), Scripted::with(token_services));
        let (folder, url) = (home.path().to_str().unwrap(), proxy.url());
        let body = format!(
            "HOME={folder}\nBUCKET=lake\nHTTP_PROXY={url}\nHTTPS_PROXY={url}\nAWS_MAX_ATTEMPTS=1\n\
             AWS_EC2_METADATA_DISABLED=true\nAWS_EC2_METADATA_SERVICE_ENDPOINT={url}\n{body}"
        );
        let body = body
            .replace(
                "KEY ",
                "aws_secret_access_key = CANARY\naws_access_key_id = ",
            )
            .replace("{role}", "arn:aws:iam::123456789012:role")
            .replace("{home}", folder)
            .replace("{bom}", "\u{feff}")
            .replace("{cr}", "\r");
        let mut parts = body.split("\n-- ");
        let variables = parts.next().unwrap().trim();
        fs::write(home.path().join("environment"), variables).unwrap();
        for file in parts {
            let (name, content) = file.split_once('\n').unwrap();
            let path = home.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content.trim_end_matches('\n')).unwrap();
        }
        let pairs = variables.lines().map(|line| line.split_once('=').unwrap());
        Self {
            title,
            verdict: verdict.split_once(": "),
            variables: pairs.map(|(k, v)| (k.into(), v.into())).collect(),
            home,
            proxy,
        }
    }

    /// A token service at AWS cannot be played, so there the outcome is the host that was asked.
    fn or_tunnel(&self, outcome: &str) -> String {
        let asked = self.proxy.take_requests();
        let tunnel = asked.iter().find(|request| request.method == "CONNECT");
        tunnel.map_or(outcome.to_owned(), |request| request.uri.to_string())
    }

    fn complaint(&self, theirs: &str) -> Option<String> {
        let theirs = self.or_tunnel(theirs);
        let ours = self.or_tunnel(&child::outcome(&child::run_test(TEST, (), &self.variables)));
        let is_right = match self.verdict {
            None => ours == theirs,
            Some(("refused", name)) => ours.starts_with("invalid_config") && ours.contains(name),
            Some(("only we", outcome)) => theirs.starts_with("failed") && ours == outcome,
            Some(other) => panic!("no such verdict: {other:?}"),
        };
        (!is_right || ours.contains("CANARY"))
            .then(|| format!("{}\n  boto3: {theirs}\n  we: {ours}\n", self.title))
    }
}

/// Each key that is issued spells out who asked which service for what.
fn token_services(request: &Request) -> Reply {
    let Some(url) = Url::parse(&request.uri.to_string())
        .ok()
        .filter(Url::has_host)
    else {
        return Reply::new(403);
    };
    let form = url::form_urlencoded::parse(&request.body).chain(url.query_pairs());
    let form: BTreeMap<_, _> = form.collect();
    let field = |name| {
        form.get(name)
            .map_or("", |value| value.rsplit('/').next().unwrap())
    };
    let signer = request.header("authorization").unwrap_or_default();
    let signer = signer.split(['=', '/']).nth(1).unwrap_or_default();
    let login = request.header("x-amz-sso_bearer_token").unwrap_or_default();
    let asked = [
        "RoleArn",
        "ExternalId",
        "WebIdentityToken",
        "account_id",
        "role_name",
    ]
    .map(field);
    let id = [url.host_str().unwrap(), &asked.concat(), login, signer].concat();
    let id = format!("{:0<20}", id.replace(|c: char| !c.is_alphanumeric(), ""));
    Reply::ok(match field("Action") {
        "" => format!(
            r#"{{"roleCredentials": {{"accessKeyId": "{id}", "secretAccessKey": "CANARY",
                "sessionToken": "t", "expiration": 32472144000000}}}}"#
        ),
        action => format!(
            "<{action}Response><{action}Result><Credentials><AccessKeyId>{id}</AccessKeyId>\
             <SecretAccessKey>CANARY</SecretAccessKey><SessionToken>t</SessionToken>\
             <Expiration>{EXPIRY}</Expiration></Credentials></{action}Result></{action}Response>"
        ),
    })
}

/// A presigned URL shows all that a request would.
async fn our_outcome() -> storage_io::Result<String> {
    let storage = Storage::from_properties([("retry.max-attempts", "1")])?;
    let at = format!("s3://{}/k", std::env::var("BUCKET").unwrap());
    let presigned = storage.presign(at, PresignMethod::Get, Duration::from_secs(60));
    let presigned = presigned.await?;
    let (url, query) = presigned.url.split_once('?').unwrap();
    let query: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
    let scope: Vec<_> = query["X-Amz-Credential"].split('/').collect();
    let token = query.get("X-Amz-Security-Token").map_or("", |token| token);
    Ok(format!("{url} {} {} {token}", scope[2], scope[0]))
}

#[tokio::test]
async fn we_find_what_boto3_finds_or_refuse_by_name() {
    if child::input::<()>().is_some() {
        return match our_outcome().await {
            Ok(outcome) => println!("outcome: {}", outcome.trim()),
            Err(error) => println!("outcome: {} {error} {error:?}", error.kind()),
        };
    }
    let cases = include_str!("cases.txt").split("\n== ").skip(1);
    let cases: Vec<_> = cases.map(Case::new).collect();
    let output = external::python()
        .args(["-c", include_str!("ask_boto3.py")])
        .args(cases.iter().map(|case| case.home.path()))
        .output()
        .unwrap();
    let answers = String::from_utf8(output.stdout).unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert_eq!(answers.lines().count(), cases.len(), "{errors}");
    let judged = cases.iter().zip(answers.lines());
    let complaints: String = judged.filter_map(|(case, it)| case.complaint(it)).collect();
    assert!(complaints.is_empty(), "{complaints}");
}
