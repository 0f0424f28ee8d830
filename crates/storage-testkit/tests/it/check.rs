//! `check` tells broken guarantees from unclaimed and untested ones.

use std::sync::Arc;

use storage_io::{
    Backend, Capability, Context, ErrorKind, Factory, Registry, Result, Storage, layered,
};
use storage_mem::MemFactory;
use storage_testkit::{Call, CheckReport, Claims, Fault, Faults, Script, Verdict, check};

use crate::defects::Defect;
use crate::{PREFIX, contents, mem, through};

/// Memory under the scheme `s3`, with defects that may depend on the properties.
struct LookAlike(MemFactory, fn(&Context) -> Vec<Defect>);

impl Factory for LookAlike {
    fn schemes(&self) -> Vec<String> {
        vec!["s3".to_owned()]
    }

    fn open(&self, context: &Context) -> Result<Arc<dyn Backend>> {
        let wrap = |next, defect| layered(Arc::new(defect), next);
        Ok(self.1(context)
            .into_iter()
            .fold(self.0.open(context)?, wrap))
    }
}

async fn check_look_alike(defects: fn(&Context) -> Vec<Defect>) -> CheckReport {
    let registry = Registry::new();
    registry.register(LookAlike(MemFactory::isolated(), defects));
    let storage = Storage::builder().registry(registry).build().unwrap();
    check(&storage, "s3://bucket").await.unwrap()
}

fn with_verdict(report: &CheckReport, verdict: Verdict) -> Vec<&'static str> {
    let rows = report.rows().iter().filter(|row| row.verdict == verdict);
    rows.map(|row| row.name).collect()
}

fn denying(script: Script) -> Faults {
    let faults = Faults::new(0);
    faults.script(script.kind(ErrorKind::PermissionDenied).always());
    faults
}

#[tokio::test(start_paused = true)]
async fn a_sound_store_keeps_everything() {
    let storage = mem();
    let report = check(&storage, PREFIX).await.unwrap();
    assert_eq!(with_verdict(&report, Verdict::Kept).len(), 15, "{report}");
    assert!(report.safe_for_commits() && !report.breaks_commits());
    assert!(report.obstacle().is_none() && report.leftover().is_none());
    assert!(contents(&storage).await.is_empty());
    assert_eq!(
        serde_json::to_value(&report.rows()[3]).unwrap(),
        serde_json::json!({
            "name": "create-race",
            "promise": "of racing creates, exactly one wins",
            "verdict": "kept",
            "needed_by_commits": true,
            "detail": "",
            "advice": "",
        })
    );
}

#[tokio::test(start_paused = true)]
async fn a_racy_store_breaks_commits() {
    let report = check(&through(&mem(), Defect::ChecksThenWrites), PREFIX)
        .await
        .unwrap();
    let broken = with_verdict(&report, Verdict::Broken);
    assert_eq!(broken, ["create-race", "swap-race", "conditional-delete"]);
    assert!(report.breaks_commits() && !report.safe_for_commits());
    assert!(
        report
            .to_string()
            .contains("8 of 8 racers were each told that they won"),
        "{report}"
    );
}

#[tokio::test(start_paused = true)]
async fn deviations_like_minios_do_not_break_commits() {
    use Defect::*;
    let report = check_look_alike(|_| {
        vec![
            SwapCreatesMissing,
            IgnoresDeleteCondition,
            RefusesDoubleSlash,
        ]
    })
    .await;
    let broken = with_verdict(&report, Verdict::Broken);
    assert_eq!(
        broken,
        ["swap-missing", "conditional-delete", "literal-keys"]
    );
    assert!(report.safe_for_commits());
}

#[tokio::test(start_paused = true)]
async fn points_to_unquoted_etags_only_where_that_helps() {
    let report = check_look_alike(|context| {
        match context
            .properties
            .flag(&storage_io::Key::flag("s3.unquoted-etags"))
        {
            Ok(Some(true)) => vec![Defect::None],
            _ => vec![Defect::RefusesEverySwap],
        }
    })
    .await;
    let swap = report.rows().iter().find(|row| row.name == "swap").unwrap();
    assert_eq!(swap.verdict, Verdict::Broken);
    assert!(swap.advice.contains("`s3.unquoted-etags=true`"), "{report}");

    let report = check_look_alike(|_| vec![Defect::RefusesEverySwap]).await;
    assert!(
        report.breaks_commits() && !report.to_string().contains("unquoted"),
        "{report}"
    );
}

#[tokio::test(start_paused = true)]
async fn what_is_not_claimed_is_not_broken() {
    let claims = Claims::new()
        .without(Capability::CreateIfAbsent)
        .without(Capability::OrderedList);
    let storage = through(&through(&mem(), Defect::None), claims);
    let report = check(&storage, PREFIX).await.unwrap();
    let unclaimed = with_verdict(&report, Verdict::NotClaimed);
    assert_eq!(
        unclaimed,
        ["create", "create-race", "create-multipart", "listing-order"]
    );
    assert!(!report.breaks_commits() && !report.safe_for_commits());
}

#[tokio::test(start_paused = true)]
async fn no_access_leaves_everything_untested_after_one_request() {
    let faults = denying(Script::new(Fault::FailBefore));
    let report = check(&through(&mem(), faults.clone()), PREFIX)
        .await
        .unwrap();
    assert_eq!(
        with_verdict(&report, Verdict::Untested).len(),
        report.rows().len()
    );
    assert_eq!(
        report.obstacle().unwrap().kind(),
        ErrorKind::PermissionDenied
    );
    assert!(!report.breaks_commits() && !report.safe_for_commits());
    assert_eq!(faults.injected().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_denied_delete_is_untested_and_names_the_leftover() {
    let faults = denying(Script::new(Fault::FailBefore).on(Call::Delete));
    let report = check(&through(&through(&mem(), Defect::None), faults), PREFIX)
        .await
        .unwrap();
    assert!(
        with_verdict(&report, Verdict::Broken).is_empty(),
        "{report}"
    );
    assert!(with_verdict(&report, Verdict::Untested).contains(&"conditional-delete"));
    assert!(
        with_verdict(&report, Verdict::Kept).contains(&"create"),
        "{report}"
    );
    assert_eq!(
        report.leftover().unwrap().kind(),
        ErrorKind::PermissionDenied
    );
}

#[tokio::test(start_paused = true)]
async fn a_read_only_store_breaks_nothing() {
    let storage = through(&mem(), Claims::new().without(Capability::Write));
    let report = check(&storage, PREFIX).await.unwrap();
    assert!(
        with_verdict(&report, Verdict::Broken).is_empty(),
        "{report}"
    );
    assert!(with_verdict(&report, Verdict::Kept).is_empty(), "{report}");
    assert!(
        with_verdict(&report, Verdict::Untested).contains(&"ranges"),
        "{report}"
    );
}

#[tokio::test]
async fn a_bad_location_is_an_error() {
    let kind = async |at| check(&mem(), at).await.unwrap_err().kind();
    assert_eq!(kind("relative/path").await, ErrorKind::InvalidLocation);
    assert_eq!(kind("nowhere://x").await, ErrorKind::UnknownScheme);
}
